// SPDX-License-Identifier: BSD-2-Clause
/*
 * A program is loaded either for uprobe_multi or for perf events, so each owner's has a twin. With
 * uprobe_multi the twin serves perf events, which a process needs once its first thread has exited.
 * On a kernel without cookies it serves the probes that are in every process.
 */
#include "loader/bpf/uprobe_links.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/memory.h"
#include "loader/bpf/internal.h"

/* libbpf 1.1 and the headers of Linux 6.1 know neither this attach type nor its attributes. */
#define ATTACH_UPROBE_MULTI 48

struct multi_attributes {
	uint32_t program_fd, target_fd, attach_type, link_flags;
	uint64_t path, offsets, semaphore_offsets, cookies;
	uint32_t count, flags, pid, reserved;
};

static const char *const program_names[] = {
	[OWNER_CALIBRATION] = "iptbpf_idle",
	[OWNER_TRIGGER] = "iptbpf_trigger",
	[OWNER_SCHEDULER] = "iptbpf_gosched",
	[OWNER_CALLS] = "iptbpf_time",
};

_Static_assert(ARRAY_SIZE(program_names) == OWNER_COUNT, "an owner lacks its program");

static struct bpf_program *program_of(const struct programs *programs, enum probe_owner owner,
				      bool is_twin)
{
	char name[64];

	snprintf(name, sizeof(name), "%s%s", program_names[owner], is_twin ? "_2" : "");
	return bpf_object__find_program_by_name(programs->skeleton->obj, name);
}

static int create_multi_link(struct multi_attributes attributes)
{
	long fd;

	attributes.attach_type = ATTACH_UPROBE_MULTI;
	fd = syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof(attributes));
	return fd < 0 ? -errno : (int)fd;
}

/*
 * A kernel that has uprobe_multi refuses a folder with EBADF. Its first releases ran the program in
 * only one thread of the process; the commit that mended that also made a negative pid invalid.
 */
static bool kernel_can_batch(void)
{
	const struct bpf_insn code[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
					 { .code = BPF_JMP | BPF_EXIT } };
	LIBBPF_OPTS(bpf_prog_load_opts, options,
		    .expected_attach_type = (enum bpf_attach_type)ATTACH_UPROBE_MULTI);
	int fd = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", code, ARRAY_SIZE(code), &options);
	const uint64_t offset = 0;
	struct multi_attributes attributes = { .program_fd = (uint32_t)fd,
					       .path = (uintptr_t) "/",
					       .offsets = (uintptr_t)&offset,
					       .count = 1 };
	bool can;

	if (fd < 0)
		return false;
	can = create_multi_link(attributes) == -EBADF;
	attributes.pid = UINT32_MAX;
	can = can && create_multi_link(attributes) == -EINVAL;
	close(fd);
	return can;
}

void uprobe_links_prepare(struct programs *programs)
{
	struct iptbpf_bpf *skeleton = programs->skeleton;
	bool has_cookies, is_wanted = false;

	for (enum probe_owner owner = 0; owner < OWNER_COUNT; owner++)
		is_wanted |= bpf_program__autoload(program_of(programs, owner, false));
	if (!is_wanted)
		return;
	has_cookies =
		libbpf_probe_bpf_helper(BPF_PROG_TYPE_KPROBE, BPF_FUNC_get_attach_cookie, NULL) > 0;
	skeleton->rodata->settings.has_cookies = has_cookies;
	programs->uprobes.can_batch = has_cookies && kernel_can_batch();
	bpf_program__set_autoload(program_of(programs, OWNER_CALIBRATION, false), true);
	for (enum probe_owner owner = 0; owner < OWNER_COUNT; owner++) {
		struct bpf_program *program = program_of(programs, owner, false);
		struct bpf_program *twin = program_of(programs, owner, true);

		if (programs->uprobes.can_batch)
			bpf_program__set_expected_attach_type(
				program, (enum bpf_attach_type)ATTACH_UPROBE_MULTI);
		if (twin && bpf_program__autoload(program))
			bpf_program__set_autoload(twin,
						  programs->uprobes.can_batch || !has_cookies);
	}
	bpf_map__set_max_entries(skeleton->maps.iptbpf_probes, MAX_PROBE_SITES);
	bpf_map__set_max_entries(skeleton->maps.iptbpf_places, has_cookies ? 1 : MAX_PROBE_SITES);
	bpf_map__set_max_entries(skeleton->maps.iptbpf_repeats, MAX_PROBED_THREADS);
	bpf_map__set_max_entries(skeleton->maps.iptbpf_costs, MAX_PROBED_THREADS);
}

bool uprobe_links_are_loaded(const struct programs *programs)
{
	return bpf_program__autoload(program_of(programs, OWNER_CALIBRATION, false));
}

bool uprobe_links_can_batch(const struct programs *programs)
{
	return programs->uprobes.can_batch;
}

bool uprobe_links_can_overlap(const struct programs *programs)
{
	return programs->skeleton->rodata->settings.has_cookies;
}

int uprobe_links_number(struct programs *programs, enum probe_owner owner, uint64_t inode,
			struct uprobe_target *target)
{
	const struct probe_place place = { target->file_offset, (uint32_t)inode, owner };
	typeof(programs->uprobes) *numbers = &programs->uprobes;

	if (numbers->taken_count == MAX_PROBE_SITES)
		return -E2BIG;
	/* In turn, since a number that has just been freed may still have a link. */
	do
		target->number = numbers->next++ % MAX_PROBE_SITES;
	while (numbers->is_taken[target->number]);
	numbers->is_taken[target->number] = true;
	numbers->taken_count++;
	if (!uprobe_links_can_overlap(programs))
		bpf_map_update_elem(bpf_map__fd(programs->skeleton->maps.iptbpf_places), &place,
				    &target->number, BPF_ANY);
	return 0;
}

void uprobe_links_free_number(struct programs *programs, enum probe_owner owner, uint64_t inode,
			      const struct uprobe_target *target)
{
	const struct probe_place place = { target->file_offset, (uint32_t)inode, owner };

	programs->uprobes.is_taken[target->number] = false;
	programs->uprobes.taken_count--;
	if (!uprobe_links_can_overlap(programs))
		bpf_map_delete_elem(bpf_map__fd(programs->skeleton->maps.iptbpf_places), &place);
}

void uprobe_links_describe(struct programs *programs, uint32_t number,
			   const struct probe_site *site)
{
	bpf_map_update_elem(bpf_map__fd(programs->skeleton->maps.iptbpf_probes), &number, site,
			    BPF_ANY);
}

/* By descriptor, since the file may be deleted or lie in another mount namespace. */
static char *path_of(int file_fd)
{
	return memory_printf("/proc/self/fd/%d", file_fd);
}

int uprobe_links_attach_batch(struct programs *programs, enum probe_owner owner, int pid,
			      int file_fd, const struct uprobe_target *targets, size_t count,
			      struct uprobe_link *link)
{
	uint64_t *offsets = memory_zeroed(3 * count, sizeof(*offsets));
	uint64_t *semaphore_offsets = offsets + count, *cookies = offsets + 2 * count;
	uint64_t serial = ++programs->uprobes.links;
	char *path = path_of(file_fd);

	for (size_t i = 0; i < count; i++) {
		offsets[i] = targets[i].file_offset;
		semaphore_offsets[i] = targets[i].semaphore_offset;
		cookies[i] = serial << COOKIE_LINK_SHIFT | targets[i].number;
	}
	link->event = NULL;
	link->batch_fd = create_multi_link((struct multi_attributes){
		.program_fd = (uint32_t)bpf_program__fd(program_of(programs, owner, false)),
		.path = (uintptr_t)path,
		.offsets = (uintptr_t)offsets,
		.semaphore_offsets = (uintptr_t)semaphore_offsets,
		.cookies = (uintptr_t)cookies,
		.count = (uint32_t)count,
		.pid = pid == EVERY_THREAD ? 0 : (uint32_t)pid });
	free(path);
	free(offsets);
	return link->batch_fd < 0 ? link->batch_fd : 0;
}

int uprobe_links_attach_one(struct programs *programs, enum probe_owner owner, int tid, int file_fd,
			    const struct uprobe_target *target, struct uprobe_link *link)
{
	bool has_cookies = uprobe_links_can_overlap(programs);
	bool needs_twin = programs->uprobes.can_batch || (!has_cookies && tid == EVERY_THREAD);
	uint64_t cookie = ++programs->uprobes.links << COOKIE_LINK_SHIFT | target->number;
	LIBBPF_OPTS(bpf_uprobe_opts, options, .ref_ctr_offset = target->semaphore_offset,
		    .bpf_cookie = has_cookies ? cookie : 0);
	char *path = path_of(file_fd);
	int error;

	link->batch_fd = -1;
	link->event = bpf_program__attach_uprobe_opts(program_of(programs, owner, needs_twin), tid,
						      path, target->file_offset, &options);
	error = link->event ? 0 : -errno;
	free(path);
	return error;
}

void uprobe_links_detach(struct uprobe_link link)
{
	if (link.event)
		bpf_link__destroy(link.event);
	else
		close(link.batch_fd);
}
