// SPDX-License-Identifier: BSD-2-Clause
/* A link cannot be changed, so one that has an instruction too many is replaced by a new one. */
#include "loader/probes/probed_file.h"

#include <errno.h>
#include <unistd.h>

#include "loader/host/proc.h"

#define KERNEL_ENOTSUPP 524 /* internal to the kernel, but it leaks out of uprobe registration */

struct probed_instruction *probed_file_find(const struct probed_file *file, uint64_t file_offset)
{
	struct probed_instruction *instruction;

	HASH_FIND(hh, file->instructions, &file_offset, sizeof(file_offset), instruction);
	return instruction;
}

static bool has_role(const struct probed_instruction *instruction)
{
	for (enum probe_point point = 0; point < PROBE_POINT_COUNT; point++)
		if (instruction->site.roles[point].is_set)
			return true;
	return false;
}

static bool is_entry(const struct probed_instruction *instruction)
{
	for (enum probe_point point = 0; point < PROBE_POINT_COUNT; point++)
		if (instruction->site.roles[point].is_set && probe_point_begins(point))
			return true;
	return false;
}

bool probed_file_has_entry(const struct probed_file *file)
{
	for (const struct probed_instruction *each = file->instructions; each; each = each->hh.next)
		if (is_entry(each))
			return true;
	return false;
}

static void describe(struct uprobes *uprobes, const struct probed_file *file,
		     struct probed_instruction *instruction)
{
	instruction->site.may_repeat = file->may_repeat;
	/* The last roles stay in force until the link is gone, since they may depend on each other.
	 */
	if (has_role(instruction))
		uprobe_links_describe(uprobes->programs, instruction->target.number,
				      &instruction->site);
}

int probed_file_add_role(struct uprobes *uprobes, struct probed_file *file,
			 const struct probe *probe)
{
	struct probed_instruction *instruction = probed_file_find(file, probe->file_offset);
	struct uprobe_target target = { probe->file_offset, probe->semaphore_offset, 0 };

	if (!instruction) {
		if (uprobe_links_number(uprobes->programs, uprobes->owner, file->key.inode,
					&target))
			return -E2BIG;
		instruction = memory_new(struct probed_instruction);
		instruction->target = target;
		instruction->site.is_stepped = probe->is_stepped;
		instruction->index = HASH_COUNT(file->instructions);
		HASH_ADD(hh, file->instructions, target.file_offset, sizeof(uint64_t), instruction);
	} else if (instruction->site.roles[probe->point].is_set) {
		return 0;
	} else if (!has_role(instruction)) {
		probed_file_expect_repeats(uprobes, file);
	}
	instruction->site.roles[probe->point] = probe->role;
	instruction->site.roles[probe->point].is_set = true;
	if (probe->point == PROBE_CALL)
		instruction->site.callee_distance = probe->callee_distance;
	describe(uprobes, file, instruction);
	return 0;
}

void probed_file_remove_roles(struct uprobes *uprobes, struct probed_file *file,
			      const struct probes *probes)
{
	struct probed_instruction *instruction;

	array_for_each(probe, probes)
		if ((instruction = probed_file_find(file, probe->file_offset)))
			instruction->site.roles[probe->point].is_set = false;
	array_for_each(probe, probes)
		if ((instruction = probed_file_find(file, probe->file_offset)))
			describe(uprobes, file, instruction);
}

void probed_file_expect_repeats(struct uprobes *uprobes, struct probed_file *file)
{
	if (!uprobe_links_can_overlap(uprobes->programs))
		detacher_wait(&uprobes->detacher);
	if (file->may_repeat)
		return;
	file->may_repeat = true;
	for (struct probed_instruction *each = file->instructions; each; each = each->hh.next)
		describe(uprobes, file, each);
}

/* uprobe_multi finds the process's memory through its first thread. */
static bool can_batch(const struct uprobes *uprobes, const struct attachment *attachment)
{
	struct proc_status status;

	return uprobe_links_can_batch(uprobes->programs) &&
	       (attachment->tid == EVERY_THREAD ||
		(attachment->tid == (int)attachment->pid &&
		 !proc_read_status(attachment->pid, &status) && status.state != 'Z'));
}

/* If the attachment's thread has exited, tries the process's others, and keeps the one that serves.
 */
static int attach_one(struct uprobes *uprobes, const struct probed_file *file,
		      struct attachment *attachment, const struct uprobe_target *target,
		      struct uprobe_link *link)
{
	struct id_list threads = { 0 };
	int tid = attachment->tid, error;

	for (size_t next = 0;; tid = (int)threads.items[next++]) {
		error = uprobe_links_attach_one(uprobes->programs, uprobes->owner, tid, file->fd,
						target, link);
		if (error != -ESRCH || (!next && proc_threads(attachment->pid, &threads)) ||
		    next == threads.count)
			break;
	}
	if (!error && !attachment->links.count)
		attachment->tid = tid;
	id_list_free(&threads);
	return error;
}

/* EINVAL is arm64's word for it, and any kernel's where another tool's probe has a semaphore. */
static bool may_be_about_instruction(int error)
{
	return error == -KERNEL_ENOTSUPP || error == -EOPNOTSUPP || error == -ENOEXEC ||
	       error == -EINVAL;
}

/* Makes one link for the instructions. If the kernel refuses one of them, finds it by halving. */
// NOLINTNEXTLINE(misc-no-recursion): no deeper than the logarithm of `count`
static int attach(struct uprobes *uprobes, const struct probed_file *file,
		  struct attachment *attachment, struct probed_instruction **instructions,
		  size_t count, bool is_batch)
{
	struct uprobe_target *targets = memory_zeroed(count, sizeof(*targets));
	struct held_link held = { 0 };
	int error;

	for (size_t i = 0; i < count; i++)
		targets[i] = instructions[i]->target;
	error = is_batch ? uprobe_links_attach_batch(uprobes->programs, uprobes->owner,
						     attachment->tid, file->fd, targets, count,
						     &held.link) :
			   attach_one(uprobes, file, attachment, targets, &held.link);
	free(targets);
	if (!error) {
		array_append(&held.instructions, instructions, count);
		array_push(&attachment->links, held);
	}
	if (!may_be_about_instruction(error))
		return error;
	if (count == 1) {
		instructions[0]->error =
			instructions[0]->target.semaphore_offset ? error : -EOPNOTSUPP;
		return 0;
	}
	return attach(uprobes, file, attachment, instructions, count / 2, true) ?:
		       attach(uprobes, file, attachment, instructions + count / 2,
			      count - count / 2, true);
}

static bool is_outdated(const struct held_link *held)
{
	array_for_each(instruction, &held->instructions)
		if (!has_role(*instruction))
			return true;
	return false;
}

static void release(struct uprobes *uprobes, struct held_link *held)
{
	detacher_add(&uprobes->detacher, held->link);
	array_free(&held->instructions);
}

/* Attaches what no link has that will stay. The entries come last, so that no end is missed. */
static int attach_missing(struct uprobes *uprobes, struct probed_file *file,
			  struct attachment *attachment)
{
	bool *is_held = memory_zeroed(HASH_COUNT(file->instructions) + 1, sizeof(*is_held));
	ARRAY(struct probed_instruction *) missing = { 0 };
	int error = 0;

	array_for_each(held, &attachment->links) {
		bool stays = !is_outdated(held);

		if (!stays && held->instructions.count > 1)
			probed_file_expect_repeats(uprobes, file);
		array_for_each(instruction, &held->instructions)
			is_held[(*instruction)->index] |= stays;
	}
	for (int entries = 0; entries <= 1; entries++)
		for (struct probed_instruction *each = file->instructions; each;
		     each = each->hh.next)
			if (!is_held[each->index] && !each->error && has_role(each) &&
			    is_entry(each) == entries)
				array_push(&missing, each);
	if (missing.count && can_batch(uprobes, attachment))
		error = attach(uprobes, file, attachment, missing.items, missing.count, true);
	else
		array_for_each(instruction, &missing)
			error = error ?: attach(uprobes, file, attachment, instruction, 1, false);
	array_free(&missing);
	free(is_held);
	return error;
}

int probed_file_update(struct uprobes *uprobes, struct probed_file *file,
		       struct attachment *attachment)
{
	size_t kept = 0;
	int error;

	if (uprobes->is_suspended || file->is_widened != (attachment == &file->everyone)) {
		probed_file_detach(uprobes, attachment);
		return 0;
	}
	error = attach_missing(uprobes, file, attachment);
	if (error)
		return error;
	array_for_each(held, &attachment->links)
		if (is_outdated(held))
			release(uprobes, held);
		else
			attachment->links.items[kept++] = *held;
	attachment->links.count = kept;
	return 0;
}

void probed_file_detach(struct uprobes *uprobes, struct attachment *attachment)
{
	array_for_each(held, &attachment->links)
		release(uprobes, held);
	array_free(&attachment->links);
}

void probed_file_free(struct uprobes *uprobes, struct probed_file *file)
{
	probed_file_detach(uprobes, &file->everyone);
	for (struct attachment *each = file->processes; each; each = each->hh.next)
		probed_file_detach(uprobes, each);
	for (struct probed_instruction *each = file->instructions; each; each = each->hh.next)
		uprobe_links_free_number(uprobes->programs, uprobes->owner, file->key.inode,
					 &each->target);
	hash_free(file->processes, free);
	hash_free(file->instructions, free);
	close(file->fd);
	free(file);
}
