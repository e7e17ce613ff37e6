/* SPDX-License-Identifier: BSD-2-Clause */
/* Plans the probes of USDT sites and of a span's ends, and tells BPF what each means. */
#pragma once

#include "include/marks.h"
#include "loader/probes/placement.h"
#include "loader/processes/usdt_notes.h"

/* One probed instruction. Its index is its probe's id. */
struct placed_mark {
	struct stat file;
	uint64_t file_offset;
	struct trigger_mark meaning;
};

/* To start without any, zero it and set the first two fields. */
struct marks {
	struct programs *programs;
	const struct capture_list *capture;
	ARRAY(struct placed_mark) placed;
};

/* What a mark is to do. Of `trigger` and `ended_trigger`, one is NO_TRIGGER. */
struct mark_purpose {
	uint8_t trigger, ended_trigger;
	bool begins_span;
};

/*
 * These add the probes for a USDT site, and for the entries of a function, in the file of
 * `request`. They attach nothing, and log nothing.
 */
int marks_plan_site(struct marks *marks, const struct probe_request *request,
		    const struct usdt_site *site, struct mark_purpose purpose,
		    struct probes *probes, struct failure *failure);
int marks_plan_function(struct marks *marks, const struct probe_request *request,
			const struct function_matches *function, struct mark_purpose purpose,
			struct probes *probes, struct failure *failure);

void marks_clear(struct marks *marks);
