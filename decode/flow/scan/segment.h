/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The scan stage: from packets to arrays and runs.
 *
 * A segment is the trace from one PSB packet to the next. At a PSB the processor resets all state
 * that packets depend on, and repeats the time, mode and address, so a segment can be decoded
 * without anything before it.
 *
 * The scan looks at no code. It puts the packets into four arrays: the bits of TNT packets, the
 * targets of TIP packets, the times, and the rare marks. A position, which is the number of bits
 * plus the number of tips so far, tells how the arrays interleave.
 *
 * Packets that switch tracing on or off, interrupt the flow or change its context begin and end
 * runs. A run is a range of the arrays that an engine can follow from one address without a break.
 */
#pragma once

#include "common/pt/psb.h"
#include "decode/flow/config.h"
#include "decode/flow/reason.h"
#include "decode/flow/scan/outcomes.h"

/* Hardware writes a PSB at least every 64 KiB. This limit lets an offset fit in 24 bits. */
#define SEGMENT_MAX_BYTES (8U << 20)

/* The target of an indirect branch, or of a return that is not compressed. */
struct tip {
	uint64_t address;
	uint32_t bit; /* how many of the segment's bits came before the packet */
	uint32_t end_offset : 24; /* in the segment, just after the packet */
	/*
	 * The processor may hold a TIP back until the TNT packet that it is filling is full. So up
	 * to this many bits just before the tip can belong to branches that ran after it.
	 */
	uint32_t deferrable_bits : 8;
};

enum time_source {
	TIME_FROM_ESTIMATE, /* computed from an MTC or CYC packet */
	TIME_FROM_PSB, /* the TSC packet in a PSB's header */
	TIME_FROM_RESTART, /* a TSC packet of its own, as when tracing is switched on */
	TIME_FROM_BOUND, /* of another PSB, where a guest's is of no use: see guest_time.h */
};

/* A time that holds from `position` until the next time point. */
struct time_point {
	uint64_t tsc; /* 0 if no time is known yet */
	uint32_t position; /* how many bits and tips came before it */
	uint32_t source; /* enum time_source */
};

/*
 * A packet that belongs to an instruction which is no branch: a PTW, or the FUP that tells where a
 * transaction began, a PEBS record was taken or the like. After an error, decoding can go on there.
 */
struct mark {
	uint64_t address; /* of the instruction; 0 for a PTW without a FUP */
	uint64_t payload; /* of a PTW */
	uint32_t bit, tip; /* how many of each came before it */
	uint32_t end_offset; /* in the segment, just after the packet */
	uint32_t next_ptwrite; /* the index of the first PTW from this mark on, or UINT32_MAX */
	bool is_ptwrite;
};

/* A place in a segment: the index of the next element in each of its arrays. */
struct segment_cursor {
	uint32_t bit, tip, time_point, mark;
};

enum run_begin {
	BEGIN_ENABLE, /* tracing came on (TIP.PGE), as on a return from the kernel */
	BEGIN_MIDWAY, /* the code was running already, as at a PSB or after an overflow */
	BEGIN_INTERRUPT, /* at a traced interrupt handler */
};

/* The kinds from END_BRANCH on end by a branch: see run_ends_by_branch(). */
enum run_end {
	END_CUT, /* the packets stop */
	END_MIDWAY, /* before the instruction at `end_address`, as at the next PSB */
	END_INTERRUPT, /* by an interrupt or fault, before the instruction at `end_address` */
	END_BRANCH, /* by a branch to `end_address`, where the next run goes on */
	END_FILTER, /* by a branch to `end_address`, which is not traced */
	END_DISABLE, /* by a branch to an unnamed place: a system call, or out of a filter */
};

/*
 * Unbroken execution in one address space and mode. With a `break_reason` it is instead a marker
 * without code, for the place where the packets broke off.
 */
struct run {
	uint64_t begin_address, end_address;
	uint64_t cr3; /* the page table, from a PIP packet; 0 if there was none */
	struct segment_cursor first, last; /* `last` is exclusive */
	/* The run's packets in the segment, without the one that began it. */
	uint32_t begin_offset, end_offset;
	uint8_t break_reason; /* enum flow_reason; REASON_NONE for code */
	uint8_t begin; /* enum run_begin */
	uint8_t end; /* enum run_end */
	uint8_t mode; /* 16, 32 or 64 */
	bool after_restart; /* no code ran between a TIME_FROM_RESTART and this run */
	bool is_aborted; /* END_INTERRUPT: by a transaction's abort */
	bool is_disabled; /* END_INTERRUPT: tracing went off with it */
	bool is_stopped; /* a TraceStop follows, so the last branch has entered a stop range */
	/* END_CUT, END_BRANCH: as in struct tip, for the TIP that is lost or that ends the run. */
	uint8_t deferrable_bits;
	bool is_lone_ptwrite; /* it has no code, only a PTW that came with branch tracing off */
	bool in_guest; /* a virtual machine ran it */
};

/* A scanned segment. A zeroed one is ready for segment_scan(). */
struct psb_segment {
	const uint8_t *bytes; /* borrowed from the stream */
	size_t size;
	struct outcomes outcomes; /* the bits */
	ARRAY(struct tip) tips;
	ARRAY(struct mark) marks;
	/* The first is a placeholder with a `tsc` of 0. The last may be the next PSB's. */
	ARRAY(struct time_point) time_points;
	ARRAY(uint64_t) times_ns; /* of each time point */
	struct clock_line clock; /* the last that was needed */
	ARRAY(struct run) runs;

	/* The next PSB and its header, which spares reading that twice. NULL if there is none. */
	const uint8_t *next_psb;
	struct psb_header next_header;
};

/*
 * Replaces the contents of `segment` by the scan of the stream's bytes from the PSB at `begin` to
 * `end`. Those from there to `unbroken_end` are the trace from the next PSB on, whose header tells
 * where and when the last run ends. Damage does not fail the scan, but gives runs with a
 * `break_reason`.
 */
void segment_scan(struct psb_segment *segment, const struct flow_config *config,
		  const struct stream *stream, size_t begin, size_t end, size_t unbroken_end);
/* Frees the arrays, but not `segment` itself. */
void segment_free(struct psb_segment *segment);

/* Whether the run ends with a branch, rather than before some instruction or at a cut. */
static inline bool run_ends_by_branch(const struct run *run)
{
	return run->end >= END_BRANCH;
}

/* The time in force at the cursor, or 0 if none is known. */
static inline uint64_t segment_tsc(const struct psb_segment *segment, struct segment_cursor cursor)
{
	return segment->time_points.items[cursor.time_point - 1].tsc;
}

/* The same in nanoseconds. If none is known, it is the trace's beginning. */
static inline uint64_t segment_ns(const struct psb_segment *segment, struct segment_cursor cursor)
{
	return segment->times_ns.items[cursor.time_point - 1];
}

/* The last time that the segment knows, which may be the next PSB's; or 0. */
static inline uint64_t segment_last_tsc(const struct psb_segment *segment)
{
	return segment->time_points.items[segment->time_points.count - 1].tsc;
}
