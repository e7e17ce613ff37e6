// SPDX-License-Identifier: BSD-2-Clause
/* Reads and writes the maps and globals of the loaded programs. load.c loads them. */
#include "loader/bpf/programs.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/memory.h"
#include "loader/bpf/internal.h"
#include "loader/bpf/pins.h"
#include "loader/host/cpu_flags.h"

#define CALLS_IN_BATCH 256
#define CR3_PCID_BITS 0xfffULL
#define CR3_ISOLATION_BIT 0x1000ULL

bool programs_have(const struct programs *programs, enum feature feature)
{
	return programs && programs->skeleton->rodata->settings.features & FEATURE_BIT(feature);
}

const struct failure *programs_why_left_out(const struct programs *programs, enum feature feature)
{
	return programs->left_out[feature];
}

void programs_detach(struct programs *programs)
{
	iptbpf_bpf__detach(programs->skeleton);
}

void programs_destroy(struct programs *programs)
{
	if (!programs)
		return;
	pins_remove(programs->pins);
	bpf_link__destroy(programs->task_iterator);
	iptbpf_bpf__destroy(programs->skeleton);
	for (enum feature feature = 0; feature < FEATURE_COUNT; feature++)
		free(programs->left_out[feature]);
	free(programs);
}

int programs_pin(struct programs *programs, const char *path)
{
	return pins_create(programs->skeleton->obj, path, &programs->pins);
}

volatile struct probe_state *programs_state(const struct programs *programs)
{
	return &programs->skeleton->bss->state;
}

int programs_ring_fd(const struct programs *programs)
{
	return bpf_map__fd(programs->skeleton->maps.iptbpf_ring);
}

int programs_hits_fd(const struct programs *programs)
{
	return bpf_map__fd(programs->skeleton->maps.iptbpf_hits);
}

struct wanted_pages programs_wanted_pages(const struct programs *programs, uint32_t tid)
{
	struct wanted_pages pages = { 0 };

	bpf_map_lookup_elem(bpf_map__fd(programs->skeleton->maps.iptbpf_wanted), &tid, &pages);
	return pages;
}

void programs_want_pages(struct programs *programs, uint32_t tid, const struct wanted_pages *pages)
{
	bpf_map_update_elem(bpf_map__fd(programs->skeleton->maps.iptbpf_wanted), &tid, pages,
			    BPF_ANY);
}

void programs_want_resume(struct programs *programs, uint32_t buffer, bool is_wanted)
{
	int map_fd = bpf_map__fd(programs->skeleton->maps.iptbpf_resuming);

	if (is_wanted)
		bpf_map_update_elem(map_fd, &buffer, &is_wanted, BPF_ANY);
	else
		bpf_map_delete_elem(map_fd, &buffer);
}

int programs_add_target(struct programs *programs, uint32_t pid, uint32_t tid, bool awaits_exec)
{
	const struct target_info target = { .chosen_threads_only = tid,
					    .awaits_exec = awaits_exec };
	const struct iptbpf_bpf *skeleton = programs->skeleton;
	const bool chosen = true;
	int error = 0;

	programs_state(programs)->has_targets = true;
	if (tid)
		error = bpf_map_update_elem(bpf_map__fd(skeleton->maps.iptbpf_threads), &tid,
					    &chosen, BPF_ANY);
	if (!error)
		error = bpf_map_update_elem(bpf_map__fd(skeleton->maps.iptbpf_targets), &pid,
					    &target, BPF_NOEXIST);
	return error == -EEXIST ? 0 : error;
}

int programs_read_target(const struct programs *programs, uint32_t pid, struct target_info *target)
{
	return bpf_map_lookup_elem(bpf_map__fd(programs->skeleton->maps.iptbpf_targets), &pid,
				   target);
}

bool programs_all_stopped(const struct programs *programs, const struct id_list *pids)
{
	bool any = false;

	array_for_each(pid, pids) {
		struct target_info target;

		if (programs_read_target(programs, *pid, &target))
			continue;
		if (!target.stopped)
			return false;
		any = true;
	}
	return any;
}

int programs_list_tasks(struct programs *programs, task_visitor *visit, void *context)
{
	int fd = bpf_iter_create(bpf_link__fd(programs->task_iterator)), error = 0;
	struct task_message tasks[256];
	ssize_t size;

	if (fd < 0)
		return fd;
	/* Each read gives whole messages, or EAGAIN after skipping many untraced tasks. */
	while (!error && (size = read(fd, tasks, sizeof(tasks)))) {
		if (size < 0 && errno != EAGAIN)
			error = -errno;
		for (ssize_t i = 0; i < size / (ssize_t)sizeof(*tasks); i++)
			visit(context, &tasks[i]);
	}
	close(fd);
	return error;
}

int programs_list_waits(struct programs *programs, wait_visitor *visit, void *context)
{
	const struct bpf_link *iterator = programs->skeleton->links.iptbpf_waiting;
	/* A read runs the program until it has sent one stack for each time that is asked for. */
	size_t batch = programs->skeleton->rodata->settings.ring_bytes / 8 / SAMPLE_STACK_BYTES;
	int fd, error = 0;
	uint64_t begins_ns[64];
	ssize_t size;

	if (!iterator)
		return 0;
	fd = bpf_iter_create(bpf_link__fd(iterator));
	if (fd < 0)
		return fd;
	batch = MIN(MAX(batch, 1), ARRAY_SIZE(begins_ns));
	while (!error && (size = read(fd, begins_ns, batch * sizeof(*begins_ns)))) {
		if (size < 0 && errno != EAGAIN)
			error = -errno;
		if (size > 0)
			visit(context, begins_ns, (size_t)size / sizeof(*begins_ns));
	}
	close(fd);
	return error;
}

uint64_t programs_cr3_mask(void)
{
	/* Under page-table isolation, bit 12 picks the user's half of a pair of tables. */
	return ~(CR3_PCID_BITS | (cpu_has_flag("pti") ? CR3_ISOLATION_BIT : 0));
}

struct cr3_search {
	uint64_t cr3;
	uint32_t pid;
};

static void compare_cr3(void *context, const struct task_message *task)
{
	struct cr3_search *search = context;

	if (!search->pid && task->cr3 && task->cr3 == search->cr3)
		search->pid = task->head.ids.pid;
}

uint32_t programs_find_cr3_owner(struct programs *programs, uint64_t cr3)
{
	struct cr3_search search = { .cr3 = cr3 & programs_cr3_mask() };

	programs_state(programs)->list_every_task = true;
	programs_list_tasks(programs, compare_cr3, &search);
	programs_state(programs)->list_every_task = false;
	return search.pid;
}

void programs_read_counts(const struct programs *programs,
			  struct message_count counts[MESSAGE_KIND_COUNT])
{
	struct message_count *by_cpu =
		memory_zeroed(programs->cpu_count, sizeof(struct message_counts));
	const uint32_t zero = 0;

	memset(counts, 0, sizeof(struct message_counts));
	bpf_map_lookup_elem(bpf_map__fd(programs->skeleton->maps.iptbpf_stats), &zero, by_cpu);
	for (size_t i = 0; i < programs->cpu_count * MESSAGE_KIND_COUNT; i++) {
		counts[i % MESSAGE_KIND_COUNT].emitted += by_cpu[i].emitted;
		counts[i % MESSAGE_KIND_COUNT].dropped += by_cpu[i].dropped;
	}
	free(by_cpu);
}

uint64_t programs_missed_runs(const struct programs *programs)
{
	struct bpf_program *program;
	uint64_t missed = 0;

	bpf_object__for_each_program(program, programs->skeleton->obj) {
		struct bpf_prog_info info = { 0 };
		uint32_t size = sizeof(info);
		bool is_made_up_for = programs_have(programs, FEATURE_CATCH_UP) &&
				      (program == programs->skeleton->progs.iptbpf_exec ||
				       program == programs->skeleton->progs.iptbpf_exit);

		if (bpf_program__autoload(program) && !is_made_up_for &&
		    !bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size))
			missed += info.recursion_misses;
	}
	return missed;
}

void programs_set_mark(struct programs *programs, uint32_t id, const struct trigger_mark *mark)
{
	bpf_map_update_elem(bpf_map__fd(programs->skeleton->maps.iptbpf_marks), &id, mark, BPF_ANY);
}

uint64_t programs_read_durations(const struct programs *programs, uint32_t trigger,
				 struct duration_counts *counts)
{
	uint64_t *by_cpu = memory_zeroed(programs->cpu_count, sizeof(*by_cpu)), longest_ns = 0;

	if (bpf_map_lookup_elem(bpf_map__fd(programs->skeleton->maps.iptbpf_durations), &trigger,
				counts))
		memset(counts, 0, sizeof(*counts));
	bpf_map_lookup_elem(bpf_map__fd(programs->skeleton->maps.iptbpf_longest), &trigger, by_cpu);
	for (size_t cpu = 0; cpu < programs->cpu_count; cpu++)
		if (by_cpu[cpu] > longest_ns)
			longest_ns = by_cpu[cpu];
	free(by_cpu);
	return longest_ns;
}

void programs_list_calls(const struct programs *programs, call_visitor *visit, void *context)
{
	int fd = bpf_map__fd(programs->skeleton->maps.iptbpf_calls), error = 0;
	struct call_key keys[CALLS_IN_BATCH], place;
	struct probed_call calls[CALLS_IN_BATCH];

	for (void *from = NULL; !error; from = &place) {
		uint32_t count = CALLS_IN_BATCH;

		/* The last batch comes with ENOENT. */
		error = bpf_map_lookup_batch(fd, from, &place, keys, calls, &count, NULL);
		for (uint32_t i = 0; i < count && (!error || error == -ENOENT); i++)
			if (call_is_open(&calls[i]) && !calls[i].is_inner)
				visit(context, &keys[i], &calls[i]);
	}
}

static void run_stuck_program(struct programs *programs, const struct stuck_call *call)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = call, .ctx_size_in = sizeof(*call));

	if (programs_have(programs, FEATURE_STUCK_CALLS))
		bpf_prog_test_run_opts(bpf_program__fd(programs->skeleton->progs.iptbpf_stuck),
				       &run);
}

void programs_report_call(struct programs *programs, const struct call_key *key, uint64_t begin_ns,
			  uint64_t exit_ns)
{
	run_stuck_program(
		programs,
		&(struct stuck_call){ .key = *key, .begin_ns = begin_ns, .exit_ns = exit_ns });
}

void programs_report_early_call(struct programs *programs, struct task_ids ids, uint32_t trigger,
				uint64_t function, uint64_t exit_ns)
{
	run_stuck_program(programs, &(struct stuck_call){ .key.pid = ids.pid,
							  .exit_ns = exit_ns,
							  .early_tid = ids.tid,
							  .trigger = trigger,
							  .function = function });
}

void programs_set_indirect_site(struct programs *programs, uint64_t address, uint64_t from_ns)
{
	const struct code_site site = { .kind = SITE_INDIRECT, .address = address };

	bpf_map_update_elem(bpf_map__fd(programs->skeleton->maps.iptbpf_sites), &site, &from_ns,
			    BPF_ANY);
}

int programs_sample_on(struct programs *programs, int timer_fd)
{
	int program_fd = bpf_program__fd(programs->skeleton->progs.iptbpf_sample);

	return ioctl(timer_fd, PERF_EVENT_IOC_SET_BPF, program_fd) ? -errno : 0;
}

struct bpf_link *programs_attach_breakpoint(struct programs *programs, enum probe_point point,
					    int event_fd)
{
	return bpf_program__attach_perf_event(point == PROBE_ENTRY ?
						      programs->skeleton->progs.iptbpf_hw_enter :
						      programs->skeleton->progs.iptbpf_hw_ret,
					      event_fd);
}
