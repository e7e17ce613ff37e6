// SPDX-License-Identifier: BSD-2-Clause
/* Times short rounds of hits and takes the median, which an interruption does not move. */
#include "loader/probes/hit_cost.h"

#include <fcntl.h>
#include <linux/hw_breakpoint.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "common/text.h"
#include "include/arch.h"
#include "loader/host/perf_event.h"
#include "loader/host/proc.h"
#include "loader/probes/detacher.h"

#define ROUNDS 9
#define HITS_IN_ROUND 16
#define LEAST_TRAP_NS 20 /* anything quicker has missed the probe */

/* Each begins with the kind of instruction that its name says. */
void hit_cost_emulated(void);
void hit_cost_stepped(void);
void hit_cost_watched(void);

__asm__(".pushsection .text\n.balign 4\n"
	".type hit_cost_emulated, @function\n"
	"hit_cost_emulated: " NATIVE_EMULATED_CODE "\n"
	".type hit_cost_stepped, @function\n"
	"hit_cost_stepped: " NATIVE_STEPPED_CODE "\n"
	".type hit_cost_watched, @function\n"
	"hit_cost_watched: ret\n"
	".popsection");

static int compare_times(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static uint64_t time_call(void (*function)(void))
{
	uint64_t times_ns[ROUNDS];

	for (size_t round = 0; round < ROUNDS; round++) {
		uint64_t begin_ns = clock_now_ns();

		for (size_t i = 0; i < HITS_IN_ROUND; i++)
			function();
		times_ns[round] = (clock_now_ns() - begin_ns) / HITS_IN_ROUND;
	}
	qsort(times_ns, ROUNDS, sizeof(*times_ns), compare_times);
	return times_ns[ROUNDS / 2] < LEAST_TRAP_NS ? 0 : times_ns[ROUNDS / 2];
}

/* Opens the file that has this code, and finds the offset of `address` in it. */
static int open_own_code(uint64_t address, uint64_t *file_offset)
{
	int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	struct proc_mapping mapping;
	struct proc_maps maps;
	struct stat file;
	bool found = false;

	proc_maps_open(&maps, (uint32_t)getpid());
	while (!found && proc_maps_next(&maps, &mapping))
		found = address >= mapping.start && address < mapping.end;
	proc_maps_close(&maps);
	/* Under `ld.so iptbpf`, the program is another file. */
	if (found && !fstat(fd, &file) && (uint32_t)file.st_ino == (uint32_t)mapping.inode)
		*file_offset = address - mapping.start + mapping.file_offset;
	else
		file_close(&fd);
	return fd;
}

void hit_cost_measure_uprobes(struct programs *programs)
{
	static struct detacher detacher; /* nothing waits for it, so it must outlast its threads */
	volatile struct probe_costs *costs = &programs_state(programs)->costs;
	struct uprobe_target targets[2] = { 0 };
	struct uprobe_link links[2];
	size_t count = 0;
	int fd = uprobe_links_are_loaded(programs) ?
			 open_own_code((uintptr_t)hit_cost_emulated, &targets[0].file_offset) :
			 -1;

	if (fd < 0)
		return;
	targets[1].file_offset = targets[0].file_offset +
				 ((uintptr_t)hit_cost_stepped - (uintptr_t)hit_cost_emulated);
	if (uprobe_links_can_batch(programs))
		count = !uprobe_links_attach_batch(programs, OWNER_CALIBRATION, getpid(), fd,
						   targets, ARRAY_SIZE(targets), links);
	else
		while (count < ARRAY_SIZE(targets) &&
		       !uprobe_links_attach_one(programs, OWNER_CALIBRATION, getpid(), fd,
						&targets[count], &links[count]))
			count++;
	costs->emulated_ns = time_call(hit_cost_emulated);
	costs->stepped_ns = time_call(hit_cost_stepped);
	log_debug("a uprobe's hit takes %s if it is emulated, and %s if it is stepped",
		  text_duration(costs->emulated_ns).text, text_duration(costs->stepped_ns).text);
	while (count)
		detacher_add(&detacher, links[--count]);
	close(fd);
}

void hit_cost_measure_breakpoint(struct programs *programs)
{
	volatile struct probe_costs *costs = &programs_state(programs)->costs;
	const struct perf_event_attr attr = { .type = PERF_TYPE_BREAKPOINT,
					      .bp_type = HW_BREAKPOINT_X,
					      .bp_addr = (uintptr_t)hit_cost_watched,
					      .bp_len = sizeof(long),
					      .exclude_kernel = 1 };
	int fd = costs->breakpoint_ns ? -1 : perf_open(&attr, 0, -1, 0);

	if (fd < 0)
		return;
	costs->breakpoint_ns = time_call(hit_cost_watched);
	close(fd);
}
