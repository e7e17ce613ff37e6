// SPDX-License-Identifier: BSD-2-Clause
/* The `sideband` view: prints each selected record as it is read. */
#include "common/log.h"
#include "common/record/codec.h"
#include "decode/input/input.h"
#include "decode/views/view.h"

struct printer {
	struct selection selection;
	FILE *out;
	const struct architecture *architecture;
	bool anchored; /* `selection` is anchored at the first record that has a time */
};

/* A context switch belongs to both of its threads. */
static bool is_selected(const struct selection *selection, const struct record *record)
{
	const struct record_switch *change = &record->sched_switch;

	return selection_has_time(selection, record->time_ns) &&
	       selection_has_cpu(selection, record->cpu) &&
	       (selection_has_ids(selection, record->pid, record->tid) ||
		(record->kind == RECORD_SWITCH &&
		 selection_has_ids(selection, change->next_pid, change->next_tid)));
}

static void print_record(void *context, const struct record *record)
{
	struct printer *printer = context;

	if (!printer->anchored) {
		printer->selection = selection_anchor(&printer->selection, record->time_ns);
		printer->anchored = record->time_ns;
	}
	if (record->kind == RECORD_START)
		printer->architecture = architecture_of_name(record_architecture(&record->start));
	if (record->kind == RECORD_START && record->start.source == SOURCE_STEP)
		log_info(STEPPED_NOTICE);
	if (is_selected(&printer->selection, record))
		record_print(printer->out, record, printer->architecture);
}

int view_sideband(const struct input_options *input, const struct selection *selection, FILE *out)
{
	struct printer printer = { .selection = *selection, .out = out };

	return input_read_sideband(input, &(struct record_sink){ print_record, &printer });
}
