// SPDX-License-Identifier: BSD-2-Clause
/* An instruction has one mark, which can end one span and begin another, or the same. */
#include "loader/trigger/marks.h"

#include <errno.h>

#include "common/elf/names.h"
#include "loader/processes/usdt_operands.h"
#include "loader/trigger/capture.h"

static struct placed_mark *find_mark(struct marks *marks, int fd, uint64_t file_offset)
{
	struct placed_mark new = { .file_offset = file_offset,
				   .meaning = { .trigger = NO_TRIGGER,
						.ended_trigger = NO_TRIGGER } };

	fstat(fd, &new.file);
	array_for_each(mark, &marks->placed)
		if (mark->file_offset == file_offset && mark->file.st_ino == new.file.st_ino &&
		    mark->file.st_dev == new.file.st_dev &&
		    !memcmp(&mark->file.st_mtim, &new.file.st_mtim, sizeof(new.file.st_mtim)))
			return mark;
	if (marks->placed.count == MAX_MARKS)
		return NULL;
	array_push(&marks->placed, new);
	return &marks->placed.items[marks->placed.count - 1];
}

static bool differs(uint8_t trigger, uint8_t other)
{
	return trigger != NO_TRIGGER && other != NO_TRIGGER && trigger != other;
}

/* `place` says what is at the probe. Its own triggers are ignored. */
static int add_mark(struct marks *marks, int fd, struct probe probe, struct trigger_mark place,
		    struct mark_purpose purpose, struct probes *probes, struct failure *failure)
{
	struct placed_mark *mark = find_mark(marks, fd, probe.file_offset);

	if (!mark)
		return failure_set(failure, -E2BIG, "name fewer",
				   "spans and USDT probes can be at %d places at most", MAX_MARKS);
	if (differs(purpose.trigger, mark->meaning.trigger) ||
	    differs(purpose.ended_trigger, mark->meaning.ended_trigger))
		return failure_set(failure, -EEXIST,
				   "name it once, or begin one span at several places with a glob",
				   "it serves another trigger in the same way");
	if (purpose.trigger != NO_TRIGGER) {
		place.trigger = purpose.trigger;
		place.begins_span = purpose.begins_span;
		place.ended_trigger = mark->meaning.ended_trigger;
		mark->meaning = place;
	} else {
		mark->meaning.ended_trigger = purpose.ended_trigger;
		mark->meaning.is_usdt |= place.is_usdt && mark->meaning.trigger == NO_TRIGGER;
	}
	probe.point = PROBE_MARK;
	probe.role.id = (uint16_t)(mark - marks->placed.items);
	programs_set_mark(marks->programs, probe.role.id, &mark->meaning);
	array_push(probes, probe);
	return 0;
}

static int refuse_instruction(struct failure *failure)
{
	return failure_set(failure, -EOPNOTSUPP, "name another",
			   "its instruction cannot be probed");
}

int marks_plan_site(struct marks *marks, const struct probe_request *request,
		    const struct usdt_site *site, struct mark_purpose purpose,
		    struct probes *probes, struct failure *failure)
{
	struct trigger_mark place = { .is_usdt = true };
	struct probe probe;

	/* A tool that rewrites code can leave the notes behind, pointing into other instructions.
	 */
	if (!usdt_site_is_nop(request->binary, site))
		return failure_set(failure, -EOPNOTSUPP, "name a function instead",
				   "its note points at no nop, so the code has changed since");
	/* The operands hold only at the very instruction. */
	if (!plan_mark(request->binary, site->address, 0, &probe) || probe.role.distance)
		return refuse_instruction(failure);
	if (site->semaphore &&
	    !binary_address_to_offset(request->binary, site->semaphore, &probe.semaphore_offset))
		return failure_set(failure, -EOPNOTSUPP, "name a function instead",
				   "its semaphore is not in the file, so the kernel cannot set it");
	for (size_t i = 0; purpose.trigger != NO_TRIGGER && i < marks->capture->count; i++) {
		size_t index = marks->capture->sources[i];
		int error = index == CAPTURE_RETURN ?
				    0 :
				    usdt_operand_parse(request->binary, site, index,
						       &place.operands[index], failure);

		if (error)
			return error;
	}
	return add_mark(marks, request->fd, probe, place, purpose, probes, failure);
}

static void add_jump(struct probe probe, struct probes *probes)
{
	probe.role.id = probe.point == PROBE_JUMP_TO_ENTRY;
	probe.point = PROBE_JUMP_TO_MARK;
	array_push(probes, probe);
}

int marks_plan_function(struct marks *marks, const struct probe_request *request,
			const struct function_matches *function, struct mark_purpose purpose,
			struct probes *probes, struct failure *failure)
{
	struct plan_options options = capture_plan_options(marks->capture);
	int error = 0;

	options.enters_inside = options.avoids_calls = true;
	for (size_t i = 0; i < function->count && !error; i++) {
		const struct function_matches one = { .items = { function->items[i] }, .count = 1 };
		const struct trigger_mark place = { .is_part = name_is_part(one.items[0]->name) };
		struct function_plan plan = { .function = &one };

		plan_functions(request->binary, &plan, 1, &options);
		error = plan.lacks_entry ? refuse_instruction(failure) : 0;
		array_for_each(probe, &plan.entries)
			if (!error && probe->point == PROBE_ENTRY)
				error = add_mark(marks, request->fd, *probe, place, purpose, probes,
						 failure);
			else if (probe->point == PROBE_JUMP_TO_ENTRY ||
				 probe->point == PROBE_JUMP_NOT_TAKEN)
				add_jump(*probe, probes);
		plan_free(&plan);
	}
	return error;
}

void marks_clear(struct marks *marks)
{
	array_free(&marks->placed);
}
