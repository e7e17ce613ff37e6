/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * For uprobes.c: the probed instructions of one file, and the links that put them into processes.
 * Each process that has the file's probes has all of them.
 */
#pragma once

#include <uthash.h>

#include "loader/probes/uprobes.h"

struct probed_instruction {
	struct uprobe_target target;
	struct probe_site site; /* without any role, it is not attached */
	size_t index; /* in the order of addition */
	int error; /* why the kernel refuses it, or 0 */
	UT_hash_handle hh;
};

struct held_link {
	struct uprobe_link link;
	ARRAY(struct probed_instruction *) instructions;
};

/* The links of one process, or of all. */
struct attachment {
	uint32_t pid;
	int tid; /* the kernel ties the links to one thread, and they end with it */
	bool is_orphaned; /* that has exited, and no other thread was left to take over */
	ARRAY(struct held_link) links;
	UT_hash_handle hh;
};

struct probed_file {
	struct inode_key {
		uint64_t device, inode;
	} key;
	int fd; /* needed to attach its probes again */
	struct probed_instruction *instructions; /* by offset */
	struct attachment *processes; /* by pid; they have no links while the file is widened */
	size_t process_count; /* with those that have ended */
	struct attachment everyone;
	bool is_widened;
	bool has_bystanders; /* a process that is no target has been seen to map it */
	bool may_repeat; /* some process has had two links for one instruction */
	uint64_t widened_ns; /* a child that was born before then was late */
	UT_hash_handle hh;
};

struct probed_instruction *probed_file_find(const struct probed_file *file, uint64_t file_offset);

/* Gives the instruction that role, and attaches nothing. Returns 0 or -E2BIG. */
int probed_file_add_role(struct uprobes *uprobes, struct probed_file *file,
			 const struct probe *probe);

void probed_file_remove_roles(struct uprobes *uprobes, struct probed_file *file,
			      const struct probes *probes);

/* Whether calls or spans begin at one of the file's probes, so that being late misses some. */
bool probed_file_has_entry(const struct probed_file *file);

/* Call it before a process gets a link for an instruction while it may still have another. */
void probed_file_expect_repeats(struct uprobes *uprobes, struct probed_file *file);

/*
 * Gives the attachment links for exactly the instructions that have a role, or none if it is not to
 * have any now. Returns 0 or a negative errno.
 */
int probed_file_update(struct uprobes *uprobes, struct probed_file *file,
		       struct attachment *attachment);

/* Hands the attachment's links to the detacher. */
void probed_file_detach(struct uprobes *uprobes, struct attachment *attachment);

/* Detaches and frees all that belongs to the file, which must have left its table. */
void probed_file_free(struct uprobes *uprobes, struct probed_file *file);
