/* SPDX-License-Identifier: BSD-2-Clause */
/* The scanner's state, which scanner.c, for every packet, shares with fast_path.c. */
#pragma once

#include "common/pt/packet_reader.h"
#include "decode/flow/scan/segment.h"
#include "decode/flow/scan/timing.h"

/* A FUP packet gives only an address. What it means depends on the packet before it. */
enum fup_meaning {
	FUP_INTERRUPT, /* the flow is interrupted there; a TIP or TIP.PGD follows */
	FUP_ABORT, /* a transaction aborts there; a TIP follows */
	FUP_STATUS, /* the place of an event, a new mode or a sleep; the flow goes on */
	FUP_PTWRITE, /* the place of the PTWRITE that is the last mark */
};

/* Lasts for the scan of one segment. */
struct scanner {
	struct psb_segment *segment;
	const struct flow_config *config;
	const struct stream *stream; /* which holds the segment */
	size_t offset; /* of the next packet */
	struct timing timing;
	uint64_t last_address; /* against which the next packet's address is compressed */
	uint8_t last_tnt_bits; /* how many bits the last TNT packet held */

	bool running; /* tracing is on, and `run` is the run under way */
	struct run run; /* not yet in the segment's array */
	struct run context; /* the mode, cr3 and flags of the next run */
	bool context_changed; /* the next TIP must end the run, to begin one in the new context */
	bool in_header, header_has_address; /* the header is all from the PSB to its PSBEND */
	bool has_guest_time; /* the header's TSC is a virtual machine's */
	bool lost; /* after an overflow or an error, until an address is known again */
	enum fup_meaning fup_meaning; /* of the next FUP */
	bool interrupted; /* a FUP has given the run's end, and waits for its TIP */
};

/* The place after all that the arrays hold so far. */
static inline struct segment_cursor segment_end(const struct psb_segment *segment)
{
	return (struct segment_cursor){ (uint32_t)segment->outcomes.count,
					(uint32_t)segment->tips.count,
					(uint32_t)segment->time_points.count,
					(uint32_t)segment->marks.count };
}

static inline void segment_add_time_point(struct psb_segment *segment, uint64_t tsc,
					  enum time_source source)
{
	struct segment_cursor cursor = segment_end(segment);

	array_push(&segment->time_points,
		   (struct time_point){ tsc, cursor.bit + cursor.tip, source });
}

/* Reads and takes one packet of any kind. Returns whether there may be another. */
bool scanner_take_next(struct scanner *scanner, struct packet_reader *reader);

/*
 * Ends the last run where the `next` PSB's header says that it was, or else with a break. `next` is
 * NULL if the trace breaks off. `size` is the segment's before SEGMENT_MAX_BYTES was applied.
 */
void scanner_finish(struct scanner *scanner, size_t size, const struct psb_header *next);

/* Takes the packet at the scanner's offset, which has been read, and moves past it. */
void scanner_take_packet(struct scanner *scanner, const struct pt_packet *packet);

/* Takes all the segment's packets, up to the first that cannot be read. */
void fast_path_scan(struct scanner *scanner);
