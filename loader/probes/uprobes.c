// SPDX-License-Identifier: BSD-2-Clause
/* Decides which processes have the probes of each file: each target by itself, or all at once. */
#include "loader/probes/uprobes.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <utlist.h>

#include "common/clock.h"
#include "common/log.h"
#include "loader/host/proc.h"
#include "loader/probes/probed_file.h"

#define MOST_PERF_EVENTS 128

static struct uprobes *all_owners;

static void leave_owners(struct uprobes *uprobes)
{
	if (all_owners)
		LL_DELETE(all_owners, uprobes);
}

size_t uprobes_count(const struct uprobes *uprobes)
{
	size_t count = 0;

	for (const struct probed_file *file = uprobes->files; file; file = file->hh.next) {
		count += file->everyone.links.count;
		for (const struct attachment *each = file->processes; each; each = each->hh.next)
			count += each->links.count;
	}
	return count;
}

static void drop_file(struct uprobes *uprobes, struct probed_file *file)
{
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the table holds `file`. */
	HASH_DEL(uprobes->files, file);
	probed_file_free(uprobes, file);
}

void uprobes_clear(struct uprobes *uprobes)
{
	struct probed_file *file, *next;

	HASH_ITER(hh, uprobes->files, file, next)
		drop_file(uprobes, file);
	leave_owners(uprobes);
	detacher_wait(&uprobes->detacher);
}

static struct probed_file *find_file(const struct uprobes *uprobes, const struct stat *status)
{
	struct probed_file *file;
	struct inode_key key;

	memset(&key, 0, sizeof(key)); /* uthash reads it byte by byte */
	key.device = status->st_dev;
	key.inode = status->st_ino;
	HASH_FIND(hh, uprobes->files, &key, sizeof(key), file);
	return file;
}

static struct probed_file *file_of(const struct uprobes *uprobes, int fd)
{
	struct stat status;

	return fstat(fd, &status) ? NULL : find_file(uprobes, &status);
}

/* Finds or adds the file that is open as `fd`. Returns NULL and sets errno on failure. */
static struct probed_file *need_file(struct uprobes *uprobes, int fd)
{
	struct probed_file *file;
	struct stat status;

	if (fstat(fd, &status))
		return NULL;
	file = find_file(uprobes, &status);
	if (file || (fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0)
		return file;
	leave_owners(uprobes);
	LL_PREPEND(all_owners, uprobes);
	file = memory_new(struct probed_file);
	file->key = (struct inode_key){ status.st_dev, status.st_ino };
	file->fd = fd;
	file->everyone.tid = EVERY_THREAD;
	HASH_ADD(hh, uprobes->files, key, sizeof(file->key), file);
	return file;
}

static struct attachment *find_process(const struct probed_file *file, uint32_t pid)
{
	struct attachment *process;

	HASH_FIND_INT(file->processes, &pid, process);
	return process;
}

static struct attachment *need_process(struct probed_file *file, uint32_t pid)
{
	struct attachment *process = find_process(file, pid);

	if (process)
		return process;
	process = memory_new(struct attachment);
	process->pid = pid;
	process->tid = (int)pid;
	file->process_count++;
	HASH_ADD_INT(file->processes, pid, process);
	return process;
}

static void drop_process(struct uprobes *uprobes, struct probed_file *file,
			 struct attachment *process)
{
	probed_file_detach(uprobes, process);
	HASH_DEL(file->processes, process);
	free(process);
}

/* Brings all links of the file up to date, the new ones first. Returns the error of `first`. */
static int update_file(struct uprobes *uprobes, struct probed_file *file, struct attachment *first)
{
	int error = 0;

	if (file->is_widened)
		error = probed_file_update(uprobes, file, &file->everyone);
	else if (first)
		error = probed_file_update(uprobes, file, first);
	if (error && error != -ESRCH)
		return error;
	for (struct attachment *each = file->processes; each; each = each->hh.next) {
		int other = each == first ? 0 : probed_file_update(uprobes, file, each);

		uprobes->interruptions += other && other != -ESRCH;
	}
	if (!file->is_widened)
		probed_file_detach(uprobes, &file->everyone);
	return error;
}

static bool has_probe(const struct probed_file *file, uint32_t pid, const struct probe *probe)
{
	const struct probed_instruction *instruction = probed_file_find(file, probe->file_offset);

	return instruction && instruction->site.roles[probe->point].is_set &&
	       (file->is_widened || !pid || find_process(file, pid));
}

int uprobes_explain(int error, struct failure *failure)
{
	if (error == -EACCES || error == -EPERM)
		return failure_set(failure, error, "run with sudo, or add CAP_SYS_ADMIN",
				   "uprobes are not permitted");
	if (error == -ENOENT)
		return failure_set(failure, error, "use one built with CONFIG_UPROBE_EVENTS",
				   "this kernel has no uprobes");
	if (error == -EOPNOTSUPP)
		return failure_set(failure, error, "name a caller",
				   "the kernel cannot probe its first instruction");
	if (error == -E2BIG)
		return failure_set(failure, error, "name fewer functions",
				   "that takes more than %d uprobes", MAX_PROBE_SITES);
	return failure_set(failure, error, "--verbose shows why", "the kernel refuses the uprobe");
}

void uprobes_remove(struct uprobes *uprobes, int file_fd, const struct probes *probes)
{
	struct probed_file *file = file_of(uprobes, file_fd);

	if (!file)
		return;
	probed_file_remove_roles(uprobes, file, probes);
	update_file(uprobes, file, NULL);
}

void uprobes_suspend(struct uprobes *uprobes, bool is_suspended)
{
	uprobes->is_suspended = is_suspended;
	for (struct probed_file *file = uprobes->files; file; file = file->hh.next) {
		if (!is_suspended)
			probed_file_expect_repeats(uprobes, file);
		update_file(uprobes, file, NULL);
	}
	if (!is_suspended)
		uprobes->resumed_ns = clock_now_ns();
}

void uprobes_suspend_owner(enum probe_owner owner, bool is_suspended)
{
	for (struct uprobes *each = all_owners; each; each = each->next)
		if (each->owner == owner)
			uprobes_suspend(each, is_suspended);
}

int uprobes_file_fd(const struct uprobes *uprobes, const struct stat *status)
{
	const struct probed_file *file = find_file(uprobes, status);

	return file ? file->fd : -1;
}

bool uprobes_has(const struct uprobes *uprobes, uint32_t pid, int file_fd,
		 const struct probe *probe)
{
	const struct probed_file *file = file_of(uprobes, file_fd);

	return file && has_probe(file, pid, probe);
}

bool uprobes_has_entry(const struct uprobes *uprobes, uint32_t pid, int file_fd)
{
	const struct probed_file *file = file_of(uprobes, file_fd);

	return file && !file->is_widened && find_process(file, pid) && probed_file_has_entry(file);
}

bool uprobes_has_entry_for_all(const struct uprobes *uprobes, int file_fd)
{
	const struct probed_file *file = file_of(uprobes, file_fd);

	return file && file->is_widened && probed_file_has_entry(file);
}

bool uprobes_owner_has_entry(enum probe_owner owner, uint32_t pid, int file_fd)
{
	for (const struct uprobes *each = all_owners; each; each = each->next)
		if (each->owner == owner && (uprobes_has_entry(each, pid, file_fd) ||
					     uprobes_has_entry_for_all(each, file_fd)))
			return true;
	return false;
}

/* The probed file that thread `tid` runs as its program, or NULL. */
static struct probed_file *program_of(const struct uprobes *uprobes, int tid)
{
	struct stat program;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/exe", tid);
	return stat(path, &program) ? NULL : find_file(uprobes, &program);
}

/* Devices are not compared: on btrfs and overlayfs, stat gives another than the mapping has. */
static bool runs_file(uint32_t pid, const struct probed_file *file)
{
	struct proc_mapping mapping;
	struct proc_maps maps;
	bool found = false;

	proc_maps_open(&maps, pid);
	while (!found && proc_maps_next(&maps, &mapping))
		found = mapping.executable && (uint32_t)mapping.inode == (uint32_t)file->key.inode;
	proc_maps_close(&maps);
	return found;
}

/* Whether only targets map the file. Once another process has, the answer stays false. */
static bool is_left_to_targets(const struct uprobes *uprobes, struct probed_file *file)
{
	DIR *all = file->has_bystanders ? NULL : opendir("/proc");
	const struct dirent *entry;
	struct target_info target;

	if (!all)
		return false;
	while (!file->has_bystanders && (entry = readdir(all))) {
		uint32_t pid = (uint32_t)strtoul(entry->d_name, NULL, 10);

		file->has_bystanders = pid &&
				       programs_read_target(uprobes->programs, pid, &target) &&
				       runs_file(pid, file);
	}
	closedir(all);
	return !file->has_bystanders;
}

/* Without uprobe_multi, a file's probes stay wide once they are. */
static void own_up(struct uprobes *uprobes, const struct probed_file *file)
{
	if (!file->is_widened || !file->has_bystanders || uprobes->has_owned_up)
		return;
	uprobes->has_owned_up = true;
	log_notice(
		"other processes that map a probed file pay for the probes too, since this kernel has no uprobe_multi; Linux 6.10 keeps them out");
}

/* With `is_needed`, others may have to pay where each child's probes would be perf events. */
static bool may_widen(const struct uprobes *uprobes, struct probed_file *file, bool is_needed)
{
	return !file->is_widened && !uprobes->never_widens &&
	       (is_left_to_targets(uprobes, file) ||
		(is_needed && !uprobe_links_can_batch(uprobes->programs)));
}

void uprobes_widen_early(struct uprobes *uprobes, int file_fd, enum widening widening)
{
	struct probed_file *file = widening == WIDEN_AT_FORK ? NULL : need_file(uprobes, file_fd);

	if (file && !file->instructions && may_widen(uprobes, file, widening == WIDEN_ALWAYS)) {
		file->is_widened = true;
		own_up(uprobes, file);
	}
}

static void widen(struct uprobes *uprobes, struct probed_file *file)
{
	probed_file_expect_repeats(uprobes, file);
	file->is_widened = true;
	if (update_file(uprobes, file, NULL)) {
		file->is_widened = false;
		probed_file_detach(uprobes, &file->everyone);
	}
	file->widened_ns = clock_now_ns();
	own_up(uprobes, file);
}

static void narrow(struct uprobes *uprobes, struct probed_file *file)
{
	probed_file_expect_repeats(uprobes, file);
	file->is_widened = false;
	update_file(uprobes, file, NULL);
}

void uprobes_note_bystander(uint32_t pid, uint64_t inode)
{
	struct target_info target;

	for (struct uprobes *uprobes = all_owners; uprobes; uprobes = uprobes->next)
		for (struct probed_file *file = uprobes->files; file; file = file->hh.next) {
			if (file->has_bystanders || (uint32_t)file->key.inode != (uint32_t)inode ||
			    !programs_read_target(uprobes->programs, pid, &target))
				continue;
			file->has_bystanders = true;
			if (file->is_widened && uprobe_links_can_batch(uprobes->programs))
				narrow(uprobes, file);
			own_up(uprobes, file);
		}
}

/* Whether the file is the program of `tid`, and so many processes need too many perf events. */
static bool is_too_dear(const struct uprobes *uprobes, const struct probed_file *file,
			size_t processes, int tid)
{
	return processes > 1 &&
	       (processes > UPROBES_FEW_PROCESSES ||
		processes * HASH_COUNT(file->instructions) > MOST_PERF_EVENTS) &&
	       file == program_of(uprobes, tid);
}

int uprobes_add(struct uprobes *uprobes, uint32_t pid, int file_fd, struct probes *probes)
{
	struct probed_file *file = probes->count ? need_file(uprobes, file_fd) : NULL;
	bool has_news = false;
	int error = 0;

	if (!file)
		return probes->count ? -errno : 0;
	array_for_each(probe, probes) {
		bool is_new = !has_probe(file, pid, probe);

		has_news |= is_new;
		uprobes->entries += is_new && probe_point_begins(probe->point);
		error = error ?: probed_file_add_role(uprobes, file, probe);
	}
	if (pid)
		need_process(file, pid);
	if (!error && has_news && !uprobe_links_can_batch(uprobes->programs) &&
	    is_too_dear(uprobes, file, file->process_count, (int)pid) &&
	    may_widen(uprobes, file, true))
		widen(uprobes, file);
	if (!error && has_news)
		error = update_file(uprobes, file, find_process(file, pid));
	array_for_each(probe, probes) {
		const struct probed_instruction *instruction =
			probed_file_find(file, probe->file_offset);

		probe->error = instruction ? instruction->error : error;
	}
	return error;
}

/*
 * Gives a new process its parent's probes in the file, and returns whether it has run without an
 * entry's. perf's `inherit` cannot do this: the kernel would read the file's path again, from the
 * memory of the forking process, and fail the fork.
 *
 * The kernel matches a perf event to an address space, so a child that shares its parent's would
 * have each call counted twice. Such a child is probed when it maps the file anew, after its exec.
 */
static bool inherit(struct uprobes *uprobes, struct probed_file *file, const struct record *birth,
		    bool shares_memory)
{
	const struct attachment *parent = find_process(file, birth->task.parent_pid);

	if (!parent)
		return false;
	if (!file->is_widened &&
	    may_widen(uprobes, file,
		      is_too_dear(uprobes, file, file->process_count + 1, parent->tid)))
		widen(uprobes, file);
	if (!file->is_widened && (uprobes->never_inherits ||
				  (shares_memory && !uprobe_links_can_batch(uprobes->programs))))
		return false;
	/* uprobe_multi goes by the thread group, though its first releases went by the memory. */
	if (!file->is_widened && shares_memory)
		probed_file_expect_repeats(uprobes, file);
	probed_file_update(uprobes, file, need_process(file, birth->pid));
	return !uprobes->is_suspended && (!file->is_widened || birth->time_ns < file->widened_ns) &&
	       probed_file_has_entry(file);
}

/* Has another thread take over the links of the process, whose own has exited. */
static void renew(struct uprobes *uprobes, struct probed_file *file, struct attachment *process)
{
	struct attachment old = { .links = process->links };

	if (!old.links.count)
		return;
	if (uprobe_links_can_overlap(uprobes->programs))
		probed_file_expect_repeats(uprobes, file);
	process->links = (typeof(process->links)){ 0 };
	process->is_orphaned = probed_file_update(uprobes, file, process);
	uprobes->interruptions += !process->is_orphaned && probed_file_has_entry(file);
	probed_file_detach(uprobes, &old);
}

/* Returns whether a child was late. */
static bool follow_in_file(struct uprobes *uprobes, struct probed_file *file,
			   const struct record *record, bool shares_memory)
{
	struct attachment *process = find_process(file, record->pid);

	if (record->kind == RECORD_FORK) {
		/* Probes under that pid are those of a process whose EXIT was lost. */
		if (process)
			drop_process(uprobes, file, process);
		return inherit(uprobes, file, record, shares_memory);
	}
	if (!process)
		return false;
	/* After another thread's exec has ended the links' own, the new program ran without probes.
	 */
	if (record->kind == RECORD_COMM ? process->is_orphaned : record->task.last)
		drop_process(uprobes, file, process);
	else if (record->kind == RECORD_EXIT && process->tid == (int)record->tid)
		renew(uprobes, file, process);
	return false;
}

void uprobes_follow(struct uprobes *uprobes, const struct record *record, bool shares_memory)
{
	bool is_birth = record->kind == RECORD_FORK && record->pid == record->tid;
	bool is_exec = record->kind == RECORD_COMM && record->task.exec; /* before the mappings */
	struct probed_file *file, *next;
	bool is_late = false;

	if (!is_birth && !is_exec && record->kind != RECORD_EXIT)
		return;
	HASH_ITER(hh, uprobes->files, file, next) {
		is_late |= follow_in_file(uprobes, file, record, shares_memory);
		/* An open file would keep its file system from unmounting. */
		if (!file->processes && !file->is_widened)
			drop_file(uprobes, file);
	}
	uprobes->late_children += is_late;
}
