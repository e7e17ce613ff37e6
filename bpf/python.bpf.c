// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Adds CPython's frames to a stack. Each frame brings copies of its names and its table of lines.
 * Nothing is remembered of a code object, so it does not matter when that is freed, what then takes
 * its address, or whether the process still exists when the loader reads the message.
 */
#include "bpf/stack.bpf.h"
#include "include/cpython.h"

#define MAX_STEPS 255 /* frames, with those that are not shown */
#define SEARCH_STEPS 32 /* its square is how many thread states are looked at */
#define SEARCH_PAUSE_NS 20000 /* for each step of a long search that failed */
#define THREAD_SLOTS 4096
#define FIRST_READ_BYTES 128 /* most names are whole after one read */
#define MAX_STRING_BYTES 2048
#define MAX_TABLE_PAGES 8
#define TABLE_BYTES_PER_UNIT 6 /* a guess; if it is too low, the line stays unknown */
#define KEPT_FOR_NAMES_BYTES 16384 /* of the room, which no table of lines may take */
#define MAX_FRAME_BYTES (sizeof(struct python_frame) + 3ULL * MAX_STRING_BYTES)
#define MAX_ADDED_BYTES 65000 /* `interpreter_bytes` has 16 bits */

#define FUTEX_COMMAND 0x7f
#define FUTEX_WAIT 0
#define FUTEX_WAIT_BITSET 9

/* Where a thread's state was last found. Threads may share a slot, since each use checks it. */
struct thread_slot {
	__u64 state;
	__u64 next_search_ns;
	__u64 searched_thread; /* the one that must wait until then */
};

MAP(iptbpf_pythons, HASH, __u32, struct python_process, PYTHON_MAX_PROCESSES);
MAP(iptbpf_pystates, ARRAY, __u32, struct thread_slot, THREAD_SLOTS);

/*
 * What the steps pass on to each other. It lies near the end of the scratch space's data, and also
 * stands in for local variables: each function here must do with 32 bytes of stack.
 */
struct python_walk {
	struct python_process process;
	struct python_stack stack;
	struct python_frame current;
	__u64 index, reach;
	__u64 interpreter, state, steps; /* of the search for the thread's state */
	__u64 frame, cframe; /* the next to visit */
	__u64 last_parts[PYTHON_PARTS];
	/* Offsets in the data: of `stack`, `current`, and the ends of what is added and of the
	 * room. */
	__u64 start, current_start, end, limit;
	__u64 shown_count;
	__u64 read_to, read_from, read_bytes; /* of python_read() */
	__u64 part_bytes, copied_bytes;
	__u64 word;
	__u8 block[PYTHON_BLOCK_BYTES];
};

/* The verifier wants room for a whole page after each place that is read into. */
#define LAST_OFFSET (sizeof(((struct sample_space *)0)->data) - SAMPLE_PAGE_BYTES)
#define WALK_OFFSET (LAST_OFFSET - sizeof(struct python_walk))
#define IN_WALK(member) (WALK_OFFSET + __builtin_offsetof(struct python_walk, member))
#define FIELD(walk, type, offset) \
	(*(type *)((walk)->block + ((offset) & (PYTHON_BLOCK_BYTES - sizeof(type)))))

static __always_inline struct python_walk *walk_at(__u32 index)
{
	struct sample_space *space = bpf_map_lookup_elem(&iptbpf_scratch, &index);
	struct python_walk *walk;

	if (!has_feature(FEATURE_INTERPRETERS) || !space)
		return NULL;
	walk = (struct python_walk *)(space->data + WALK_OFFSET);
	/* Or the compiler keeps a pointer to each member, since they are too far from `space`. */
	barrier_var(walk);
	return walk;
}

static __always_inline struct sample_space *space_of(struct python_walk *walk)
{
	barrier_var(walk);
	return (void *)walk - WALK_OFFSET - __builtin_offsetof(struct sample_space, data);
}

static __always_inline void *data_at(struct python_walk *walk, __u64 offset)
{
	return space_of(walk)->data + at_most(offset, LAST_OFFSET);
}

/* Copies at most a page's worth to that offset of the data. Returns whether it could. */
__noinline int python_read(__u32 index, __u64 offset, __u64 address, __u64 size)
{
	struct python_walk *walk = walk_at(index);

	if (!walk || !address)
		return false;
	walk->read_to = offset;
	walk->read_from = address;
	walk->read_bytes = size;
	for (int page = 0; page < 2 && walk->read_bytes; page++) {
		size = at_most(walk->read_bytes,
			       SAMPLE_PAGE_BYTES - walk->read_from % SAMPLE_PAGE_BYTES);
		if (read_user(space_of(walk), walk->reach, data_at(walk, walk->read_to),
			      at_most(size, SAMPLE_PAGE_BYTES), walk->read_from))
			return false;
		walk->read_to += size;
		walk->read_from += size;
		walk->read_bytes -= size;
	}
	return true;
}

/* The pointer at `offset` in the struct at `address`; 0 if that is NULL or cannot be read. */
static __always_inline __u64 follow(struct python_walk *walk, __u64 address, __u64 offset)
{
	return address && python_read(walk->index, IN_WALK(word), address + offset, sizeof(__u64)) ?
		       walk->word :
		       0;
}

static __always_inline bool read_block(struct python_walk *walk, __u64 address, __u64 size)
{
	return python_read(walk->index, IN_WALK(block), address, size);
}

/*
 * Reads the thread state at the walk's `state` into its block. Sets the walk's `frame` if that is
 * this thread's, and runs any code. Returns whether it could be read.
 */
static __always_inline bool try_state(struct python_walk *walk)
{
	const struct python_layout *layout = &walk->process.layout;
	__u64 self;

	if (!read_block(walk, walk->state, layout->thread_id + sizeof(__u64)))
		return false;
	self = FIELD(walk, __u64, layout->thread_id);
	if (!is_pthread_of(self, walk->stack.thread))
		return true;
	walk->stack.thread = self;
	walk->frame = walk->cframe = FIELD(walk, __u64, layout->thread_frame);
	if (layout->cframe_previous)
		walk->frame = follow(walk, walk->cframe, layout->cframe_frame);
	return true;
}

/* Looks at some more of the interpreters' thread states. Returns whether the search goes on. */
__noinline int python_search(__u32 index)
{
	struct python_walk *walk = walk_at(index);
	const struct python_layout *layout;

	if (!walk)
		return false;
	layout = &walk->process.layout;
	for (int i = 0; i < SEARCH_STEPS && walk->state; i++) {
		if (!try_state(walk) || walk->frame)
			return false;
		walk->state = FIELD(walk, __u64, layout->thread_next);
		walk->steps++;
	}
	if (walk->state)
		return true;
	walk->interpreter = follow(walk, walk->interpreter, layout->interpreter_next);
	walk->state = follow(walk, walk->interpreter, layout->interpreter_threads);
	return walk->interpreter != 0;
}

/*
 * Sets the walk's `frame` to the thread's innermost, and its `interpreter`. The C library's own
 * storage for threads would be quicker to ask, but has no published layout. Of several interpreters
 * the newest comes first, as the one that the others call.
 */
static __always_inline void find_thread(struct python_walk *walk)
{
	const struct python_layout *layout = &walk->process.layout;
	__u32 key = space_of(walk)->message.head.ids.tid % THREAD_SLOTS;
	struct thread_slot *slot = bpf_map_lookup_elem(&iptbpf_pystates, &key);

	if (!slot)
		return;
	walk->interpreter = follow(walk, walk->process.runtime, layout->runtime_interpreters);
	walk->state = slot->state;
	try_state(walk);
	if (walk->frame && FIELD(walk, __u64, layout->thread_interpreter) == walk->interpreter)
		return;
	walk->frame = 0;
	if (slot->searched_thread == walk->stack.thread &&
	    space_of(walk)->message.head.time_ns < slot->next_search_ns)
		return;
	walk->state = follow(walk, walk->interpreter, layout->interpreter_threads);
	for (int i = 0; i < SEARCH_STEPS && python_search(walk->index); i++)
		continue;
	slot->state = walk->frame ? walk->state : 0;
	/* A library's own threads have no state, and should not pay for a long search each time. */
	if (!walk->frame && walk->steps > SEARCH_STEPS) {
		slot->searched_thread = walk->stack.thread;
		slot->next_search_ns =
			space_of(walk)->message.head.time_ns + walk->steps * SEARCH_PAUSE_NS;
	}
}

/* How much of a part is needed, by the copy of its header. */
static __always_inline __u64 part_bytes(const struct python_walk *walk, enum python_part part,
					const __u8 *object)
{
	const struct python_layout *layout = &walk->process.layout;
	__u64 length = *(const __u32 *)(object + PYTHON_OBJECT_LENGTH);
	__u8 bits = object[PYTHON_STRING_STATE];

	if (part == PYTHON_LINES) {
		length = at_most(length,
				 (__u64)(walk->current.instruction + 8) * TABLE_BYTES_PER_UNIT);
		return at_most(PYTHON_BYTES_DATA + length, MAX_TABLE_PAGES * SAMPLE_PAGE_BYTES);
	}
	return at_most((bits & PYTHON_STRING_ASCII ? layout->ascii_data : layout->compact_data) +
			       length * PYTHON_STRING_WIDTH(bits),
		       MAX_STRING_BYTES);
}

/* Appends a copy of the object at the part's address. Returns its entry in the frame's `sizes`. */
static __always_inline __u16 copy_object(struct python_walk *walk, enum python_part part)
{
	const __u64 *address = &walk->current.addresses[part];
	__u64 in_page = SAMPLE_PAGE_BYTES - *address % SAMPLE_PAGE_BYTES;

	/* The next page may not exist, unless the object's header reaches into it. */
	walk->copied_bytes = in_page > PYTHON_STRING_STATE ? at_most(in_page, FIRST_READ_BYTES) :
							     PYTHON_STRING_STATE + 1;
	if (!python_read(walk->index, walk->end, *address, walk->copied_bytes))
		return 0;
	walk->part_bytes = part_bytes(walk, part, data_at(walk, walk->end));
	if (part == PYTHON_LINES &&
	    walk->end + walk->part_bytes + KEPT_FOR_NAMES_BYTES > walk->limit)
		return 0;
	for (int page = 0; page < (part == PYTHON_LINES ? MAX_TABLE_PAGES : 1) &&
			   walk->copied_bytes < walk->part_bytes;
	     page++) {
		if (!python_read(walk->index, walk->end + walk->copied_bytes,
				 *address + walk->copied_bytes,
				 at_most(walk->part_bytes - walk->copied_bytes, SAMPLE_PAGE_BYTES)))
			return 0;
		walk->copied_bytes += SAMPLE_PAGE_BYTES;
	}
	walk->end += (walk->part_bytes + 7) & ~7ULL;
	return (__u16)walk->part_bytes;
}

static __always_inline void copy_part(struct python_walk *walk, enum python_part part, __u64 offset)
{
	__u64 address = FIELD(walk, __u64, offset);
	bool is_repeated = part != PYTHON_LINES && address == walk->last_parts[part];

	walk->last_parts[part] = walk->current.addresses[part] = address;
	walk->current.sizes[part] = is_repeated ? PYTHON_PART_REPEATED : copy_object(walk, part);
}

/* Describes the frame in the walk's block by its code. Returns false if that makes no sense. */
static __always_inline bool describe_code(struct python_walk *walk)
{
	const struct python_layout *layout = &walk->process.layout;
	__u64 code = FIELD(walk, __u64, layout->frame_code) & ~PYTHON_REFERENCE_TAGS;
	__s64 offset = (__s64)(FIELD(walk, __u64, layout->frame_instruction) - code -
			       layout->code_instructions);
	__s64 instruction = offset >> 1;

	walk->stack.first_argument =
		FIELD(walk, __u64, layout->frame_locals) & ~PYTHON_REFERENCE_TAGS;
	if (!read_block(walk, code, layout->code_instructions) ||
	    FIELD(walk, __u64, PYTHON_OBJECT_TYPE) != walk->process.code_type || instruction < -1 ||
	    instruction > FIELD(walk, __s64, PYTHON_OBJECT_LENGTH))
		return false;
	/* The interpreter's own shims, as around __init__, have nothing that a traceback shows. */
	if (FIELD(walk, __s32, layout->code_first_traceable) >=
	    FIELD(walk, __s64, PYTHON_OBJECT_LENGTH))
		return true;
	walk->current.is_shown = true;
	walk->current.instruction = (__s32)instruction;
	walk->current.first_line = FIELD(walk, __s32, layout->code_first_line);
	walk->shown_count++;
	copy_part(walk, PYTHON_NAME, layout->code_name);
	copy_part(walk, PYTHON_FILE, layout->code_file);
	copy_part(walk, PYTHON_LINES, layout->code_lines);
	return true;
}

/* Appends the walk's `frame`, and moves on to its caller. Returns whether to go on. */
__noinline int python_add_frame(__u32 index)
{
	struct python_walk *walk = walk_at(index);
	const struct python_layout *layout;

	if (!walk)
		return false;
	layout = &walk->process.layout;
	walk->stack.is_too_deep =
		walk->shown_count > settings.depth || walk->end + MAX_FRAME_BYTES > walk->limit;
	if (walk->stack.is_too_deep ||
	    !read_block(walk, walk->frame, layout->frame_locals + sizeof(__u64)))
		return false;
	__builtin_memset(&walk->current, 0, sizeof(walk->current));
	walk->current_start = walk->end;
	walk->end += sizeof(struct python_frame);
	if (FIELD(walk, __u8, layout->frame_owner) >= PYTHON_OWNER_ENTRY)
		walk->current.native_frame = walk->frame;
	walk->frame = FIELD(walk, __u64, layout->frame_previous);
	if (!walk->current.native_frame) {
		if (layout->frame_is_entry && FIELD(walk, __u8, layout->frame_is_entry)) {
			walk->current.native_frame = walk->cframe;
			walk->cframe = follow(walk, walk->cframe, layout->cframe_previous);
		}
		if (!describe_code(walk))
			return false;
	}
	*(struct python_frame *)data_at(walk, walk->current_start) = walk->current;
	walk->stack.is_too_deep = ++walk->stack.frame_count == MAX_STEPS && walk->frame;
	/* Only C code can have called the outermost frame. */
	walk->stack.is_whole = !walk->frame && walk->current.native_frame;
	return walk->frame != 0;
}

/* A thread waits for the GIL if it waits for a futex inside that struct. */
static __always_inline void check_gil(struct python_walk *walk)
{
	const struct sample_message *message = &space_of(walk)->message;
	const struct python_layout *layout = &walk->process.layout;
	__u64 command = message->registers[REGISTER_SECOND_ARGUMENT] & FUTEX_COMMAND, gil;

	if (message->cause != SAMPLE_SWITCH_OUT || message->activity != ACTIVITY_SYSTEM_CALL ||
	    message->system_call != NATIVE_FUTEX_CALL ||
	    (command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET))
		return;
	/* A thread that has no frames yet waits for the main interpreter's, as a rule. */
	if (!walk->interpreter)
		walk->interpreter =
			follow(walk, walk->process.runtime, layout->runtime_interpreters);
	gil = layout->runtime_gil ? walk->process.runtime + layout->runtime_gil :
				    follow(walk, walk->interpreter, layout->interpreter_gil);
	if (message->registers[REGISTER_FIRST_ARGUMENT] - gil >= PYTHON_GIL_BYTES)
		return;
	walk->stack.awaits_gil = true;
	walk->stack.gil_holder =
		follow(walk, follow(walk, gil, PYTHON_GIL_HOLDER), layout->thread_id);
}

__noinline int add_interpreted_frames(__u32 index, __u32 reach, __u64 start, __u64 thread_pointer)
{
	struct python_walk *walk = walk_at(index);
	const struct python_process *process;

	if (!walk)
		return 0;
	process = bpf_map_lookup_elem(&iptbpf_pythons, &space_of(walk)->message.head.ids.pid);
	if (!process)
		return 0;
	__builtin_memset(walk, 0, __builtin_offsetof(struct python_walk, block));
	walk->process = *process;
	walk->stack.code_type = process->code_type;
	walk->stack.thread = thread_pointer;
	walk->index = space_of(walk)->index;
	walk->reach = reach;
	walk->start = start;
	walk->end = start + sizeof(struct python_stack);
	walk->limit = at_most(start + MAX_ADDED_BYTES, WALK_OFFSET);
	find_thread(walk);
	check_gil(walk);
	for (int i = 0; i < MAX_STEPS && python_add_frame(walk->index); i++)
		continue;
	*(struct python_stack *)data_at(walk, walk->start) = walk->stack;
	space_of(walk)->message.interpreter_bytes = walk->end - walk->start;
	return 0;
}

__noinline int inherit_interpreter(__u32 parent_pid, __u32 pid)
{
	const struct python_process *process = bpf_map_lookup_elem(&iptbpf_pythons, &parent_pid);

	if (has_feature(FEATURE_INTERPRETERS) && process)
		bpf_map_update_elem(&iptbpf_pythons, &pid, process, BPF_ANY);
	return 0;
}
