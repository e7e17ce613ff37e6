/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What the BPF programs and the loader share about marks: the probes at which a span of --until
 * begins or ends, and USDT probes. Unlike a call, a mark is a single moment.
 */
#pragma once

#include "include/calls.h"

#define MAX_MARKS 1024

/*
 * Where a USDT probe has an argument: `constant + base + index * scale`, or the memory at that
 * address. A register is given by its offset in the kernel's pt_regs.
 */
struct usdt_operand {
	__s64 constant;
	__u16 base, index;
	__u8 base_scale, index_scale; /* 0 if there is no such register */
	__u8 bytes; /* of the value */
	__u8 skipped_bits; /* of the register, below the value */
	bool is_signed, is_in_memory;
	__u8 reserved[6];
};

/* iptbpf_marks, by the id of a PROBE_MARK */
struct trigger_mark {
	__u8 trigger; /* that it fires, or whose span it begins; NO_TRIGGER if it only ends one */
	__u8 ended_trigger; /* whose span it ends, or NO_TRIGGER */
	bool begins_span;
	bool is_part; /* at "f.part.0", where a span that "f" has begun goes on */
	bool is_usdt; /* otherwise it is a function's entry, with the arguments in their registers
		       */
	__u8 reserved[3];
	struct usdt_operand operands[CAPTURE_RETURN]; /* only of those that --capture names */
};
