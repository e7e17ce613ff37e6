/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the parts of the unwinder share. rule_cache.c finds the rule for an address, expression.c
 * evaluates the rules that are DWARF expressions, and the files of unwinder.h apply rules to a
 * sample.
 */
#pragma once

#include <elfutils/libdw.h>
#include <string.h>

#include "common/elf/binary.h"
#include "common/unwind/unwind.h"

/* No kind is 0, which marks an empty slot in the cache. */
enum unwind_rule_kind {
	UNWIND_RULE_NONE = 1, /* the file has no usable rule for the address */
	UNWIND_RULE_ENTRY, /* no rule either, but the address is near the file's entry point */
	UNWIND_RULE_STUB, /* no rule either, but the code is a PATTERN_STUB */
	UNWIND_RULE_SIGNAL, /* likewise, a PATTERN_SIGNAL_RETURN */
	UNWIND_RULE_OUTERMOST, /* the rule says that there is no caller */
	UNWIND_RULE_OFFSETS, /* constant offsets say it all, as for nearly every frame */
	UNWIND_RULE_GENERAL, /* anything else, such as expressions or a signal frame */
};

/* What a function of a runtime does to the stack, besides calling. A fiber is a goroutine. */
enum unwind_transition {
	UNWIND_PLAIN,
	/* These move sp to the thread's own stack. */
	UNWIND_SUSPENDS_FIBER, /* unless it is there already; the fiber's `sp` is this frame's */
	UNWIND_SUSPENDS_CALLER, /* the fiber's `sp` and `ip` are the caller's */
	UNWIND_LEAVES_FIBER, /* for good, so that the fiber has no callers of this thread's */
	/* These move it elsewhere. */
	UNWIND_REENTERS_FIBER, /* with a frame just below where the thread had left that */
	UNWIND_HAS_NO_CALLER,
	/* These leave sp alone. */
	UNWIND_DROPS_FIBER, /* the thread's fiber is no longer the one that outer frames left */
	UNWIND_INTERRUPTS /* a signal handler has made it look called, from any instruction */
};

/*
 * How to find the caller's registers at one address. A rule first gives the CFA (canonical frame
 * address), which is sp as it was before the call, and then where each register is saved.
 */
struct unwind_rule {
	uint64_t file_offset;
	uint8_t kind; /* enum unwind_rule_kind */
	uint8_t cfa_register; /* OFFSETS: the CFA is this register plus `cfa_offset` */
	uint8_t transition; /* enum unwind_transition; only with OFFSETS */
	int32_t cfa_offset;
	union {
		/* OFFSETS: where each preserved register is, from the CFA; 0 if unchanged. */
		int16_t saved_at[MAX_PRESERVED_REGISTERS];
		Dwarf_Frame *general; /* GENERAL: libdw's form, which the cache owns */
	};
};

/* Where an OFFSETS rule has the register saved, from the CFA; 0 if it is unchanged. */
static inline int unwind_saved_at(const struct unwind_rule *rule, const struct register_set *set,
				  uint8_t number)
{
	const uint8_t *found = memchr(set->preserved, number, set->preserved_count);

	return found ? rule->saved_at[found - set->preserved] : 0;
}

/* The register in whose column the rules have the return address. */
static inline uint8_t unwind_return_column(const struct register_set *set)
{
	return set->preserved[set->preserved_count - 1];
}

/* Whether an OFFSETS rule saves the frame pointer and the return address as one frame record. */
static inline bool unwind_saves_record(const struct unwind_rule *rule,
				       const struct register_set *set)
{
	int frame = unwind_saved_at(rule, set, set->frame_pointer);

	return frame && frame + 8 == unwind_saved_at(rule, set, unwind_return_column(set));
}

const struct register_set *unwind_table_registers(const struct unwind_table *table);

/* Never NULL. The rule lies in the cache, and is valid until the next call for this table. */
const struct unwind_rule *unwind_table_rule(struct unwind_table *table, uint64_t file_offset);

/* Whether a call ends just before `file_offset`, so that it could be a return address. */
bool unwind_table_follows_call(const struct unwind_table *table, uint64_t file_offset);

/* Whether all of the file's code keeps frame pointers, though its rules count from sp. */
bool unwind_table_keeps_frame_pointers(const struct unwind_table *table);

/* What a language's runtime says of its own code. go_rules.c has these. */
bool runtime_keeps_frame_pointers(struct binary *binary);
/* Fills in a rule that has only its offset. Returns false if the runtime has none there. */
bool runtime_rule(struct binary *binary, uint64_t address, struct unwind_rule *rule);

/* The registers of one frame. */
struct unwind_registers {
	uint64_t values[MAX_REGISTERS];
	uint64_t known; /* bit N is set if values[N] is valid */
};

/* Gives a register's value, if it is known. `number` may be any number from a file. */
static inline bool unwind_register(const struct unwind_registers *registers, uint64_t number,
				   uint64_t *value)
{
	if (number >= MAX_REGISTERS || !(registers->known & (1ULL << number)))
		return false;
	*value = registers->values[number];
	return true;
}

/* What an expression can refer to. `read` returns false for a word that was not sampled. */
struct unwind_scope {
	const struct unwind_registers *registers;
	uint64_t cfa;
	bool (*read)(void *context, uint64_t address, uint64_t *word);
	void *context;
};

/*
 * Runs a DWARF expression. Returns 0; -EFAULT if it needs a register or a word that was not
 * sampled; or -EINVAL if it is malformed or has an operation that is not supported. Logs nothing.
 */
int unwind_evaluate(const struct unwind_scope *scope, const Dwarf_Op *ops, size_t count,
		    uint64_t *result);
