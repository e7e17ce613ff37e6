/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The private side of a trace, shared by this folder and the builder. Each `_entry` struct begins
 * with the public struct of trace.h, and adds what its users need not see.
 */
#pragma once

#include <pthread.h>
#include <uthash.h>

#include "common/file.h"
#include "decode/model/mapping_tree.h"
#include "decode/model/source_frames.h"
#include "decode/model/timebase.h"

#define ANONYMOUS_PATH "//anon" /* perf's name for memory without a file */

struct image_entry {
	struct image image;
	struct file_map map; /* owns `image.bytes`, if those come from a file */
	bool is_anonymous; /* memory with no file behind it, such as a JIT compiler's */
	struct mapping beneath; /* what a code record lies over, if `beneath.image` is set */
	struct jit_dump *jit_dump; /* owned; NULL unless the file is one */
	struct unwind_table *unwind_table; /* or NULL; only while a perf.data is built */
	UT_hash_handle hh; /* in the builder's table */
};

struct process_entry {
	struct process process;
	ARRAY(struct space) spaces; /* by time, never empty, without holes */
	struct jit_map *jit_map; /* owned; NULL if the process has none */
	const struct jit_compiler *jit_compiler; /* NULL if it has none that is known */
	const struct image *nameless_image; /* stands for that compiler's code without names */

	/* These serve only while the records are replayed. */
	uint64_t first_mapped_ns, exec_ns; /* of its first mapping, and of its latest exec */
	uint64_t cr3; /* masked; 0 if unknown */
	size_t cr3_lifetime; /* the place of `cr3` in trace_index.cr3s, from 1; 0 for none */
	const struct process_entry *forked_from; /* NULL if that is not in the trace */
	const char *jit_dump_path; /* of the last jitdump that it mapped, or NULL */
	uint32_t jit_dump_generation; /* that of its space then */
	bool was_forked; /* its creation is in the trace */
	bool in_exec; /* its old mappings have ended, and the exec record is yet to come */
	bool may_change_leader; /* the leader exited or an exec began: its tid may change hands */
	UT_hash_handle hh;
};

/* The time for which a tid or a CR3 belonged to a thread or a process. */
struct id_lifetime {
	uint64_t key, begin_ns, end_ns; /* only a CR3 gets an end; a tid lasts until reused */
	const void *owner; /* a struct thread for a tid, a struct process for a CR3 */
	size_t order; /* of creation, to break ties in the sort */
};

typedef ARRAY(struct id_lifetime) id_lifetimes;

/* A function of the kernel. In a finished trace, it ends no later than the next one begins. */
struct kernel_symbol {
	uint64_t address, size;
	const char *name;
	const struct image *module;
};

/* What makes two look-ups the same function. It is hashed as bytes, so it has no padding. */
struct function_key {
	const struct image *image;
	const char *symbol;
	uint64_t begin_offset;
	const char *source_file; /* interned */
	uint32_t source_line, is_inlined;
};

struct function_entry {
	struct function function;
	struct function_key key;
	UT_hash_handle hh;
	char name[]; /* what `function.name` points to */
};

/* An address that trace_sample_source() has expanded. The key is hashed as bytes. */
struct source_entry {
	struct source_key {
		const struct function *function;
		uint64_t address; /* as trace_sample_file_address() gives it */
	} key;
	UT_hash_handle hh;
	size_t count;
	struct source_frame frames[];
};

/* In a sample, an interpreted frame is this plus its id. No memory has such an address. */
#define INTERPRETED_FRAMES (1ULL << 62)

struct interpreted_entry {
	uint32_t id;
	struct source_frame frame;
	UT_hash_handle hh;
};

#define RECENT_FUNCTION_BITS 13

/* The tables behind the look-ups of trace.h. */
struct trace_index {
	struct timebase timebase;
	struct mapping_forest forest; /* holds the trees of all spaces */
	struct process_entry kernel; /* only its spaces are used */
	id_lifetimes tids, cr3s; /* by key, then time */
	ARRAY(struct kernel_symbol) kernel_symbols; /* by address */
	struct interpreted_entry *interpreted; /* by id */
	struct interned *interned; /* the table of trace_intern() */

	pthread_mutex_t lock; /* guards `interned` and these, which grow after the build */
	struct function_entry *functions; /* those that were asked for so far */
	struct source_entry *sources; /* likewise */
	/* A direct-mapped cache of `functions`, which needs no lock. */
	const struct function_entry *_Atomic recent_functions[1 << RECENT_FUNCTION_BITS];
};

#define image_entry_of(pointer) container_of(pointer, struct image_entry, image)
#define process_entry_of(pointer) container_of(pointer, struct process_entry, process)

/*
 * These return a copy, aligned to 8, that lasts as long as the trace. Equal bytes give the same
 * pointer. They take no lock, so after the build the caller must hold the index's.
 */
const void *trace_intern(struct trace *trace, const void *bytes, size_t size);
const char *trace_intern_text(struct trace *trace, const char *text); /* takes NULL for "" */
const char *trace_intern_printable(struct trace *trace, const char *text);

/* The trace's function that equals `wanted` in all that a function_key has. It locks likewise. */
const struct function *trace_intern_function(struct trace *trace, struct function wanted);

/* The interpreted frame with that id, or NULL. */
const struct source_frame *trace_find_interpreted(const struct trace *trace, uint64_t id);

/*
 * The ELF file's own address for a sample's frame, its offset in a jitdump, or 0 if it has neither.
 * For a return address, it lies in the call.
 */
uint64_t trace_sample_file_address(const struct trace *trace, const struct sample *sample,
				   size_t frame);

/* Adds an image without content to the trace, which owns it. */
struct image_entry *trace_add_image(struct trace *trace, const char *path);
