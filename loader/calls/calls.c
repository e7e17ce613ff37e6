// SPDX-License-Identifier: BSD-2-Clause
/* Joins the parts that calls.h lists, and words what the user is told. */
#include "loader/calls/calls.h"

#include <sys/param.h>

#include "common/call_estimate.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"
#include "loader/calls/budget.h"
#include "loader/calls/listed.h"
#include "loader/calls/recent_calls.h"
#include "loader/calls/seen_callers.h"
#include "loader/calls/timed_probes.h"

#define NEED_INTERVAL_NS (50 * NS_PER_MS) /* less than any snapshot has before its call */
#define MOST_NAMES 12 /* in one message */

struct calls {
	struct calls_host host;
	struct timed_functions functions;
	struct listed_functions listed;
	struct auto_chooser chooser;
	struct budget budget;
	struct call_stacks stacks;
	struct recent_calls kept;
	uint64_t cost_ns; /* of all hits */
	bool is_running, needs_review;
};

static void put_call(void *context, const struct finished_call *call)
{
	const struct calls *calls = context;

	record_sink_put(&calls->host.records, &(struct record){ .kind = RECORD_TIMED_CALL,
								.cpu = call->cpu,
								.pid = call->pid,
								.tid = call->tid,
								.time_ns = call->end_ns,
								.timed_call = call->body });
}

static void keep_call(void *context, const struct finished_call *call)
{
	recent_calls_add(&((struct calls *)context)->kept, call);
}

struct calls *calls_new(struct calls_host host)
{
	struct calls *calls = memory_new(struct calls);

	calls->host = host;
	calls->functions.tasks = host.tasks;
	calls->functions.binaries = host.binaries;
	calls->functions.files.uprobes.programs = host.programs;
	calls->functions.files.uprobes.owner = OWNER_CALLS;
	calls->functions.files.options.passes_pointers = true;
	calls->functions.files.options.takes_poor_sites = true;
	calls->listed = (struct listed_functions){ host.options, .functions = &calls->functions };
	calls->chooser = (struct auto_chooser){ &calls->functions, .trigger = host.trigger };
	calls->stacks.sink = (struct call_sink){ host.history_bytes ? keep_call : put_call, calls };
	calls->kept.most = host.history_bytes / sizeof(struct finished_call);
	budget_init(&calls->budget, host.overhead ?: CALLS_DEFAULT_OVERHEAD,
		    host.options->specs.count);
	return calls;
}

static void ignore_call(void *context, const struct finished_call *call)
{
}

void calls_free(struct calls *calls)
{
	if (!calls)
		return;
	calls->stacks.sink.take = ignore_call;
	call_stacks_clear(&calls->stacks, 0);
	timed_functions_clear(&calls->functions);
	listed_free(&calls->listed);
	chooser_free(&calls->chooser);
	budget_free(&calls->budget);
	array_free(&calls->kept.ring);
	free(calls);
}

/* Takes the probes of the functions that have been given up, and says so of a named one. */
static void remove_untimed(struct calls *calls)
{
	size_t count = 0;

	array_for_each(item, &calls->functions.all) {
		const struct timed_function *function = *item;

		if (!function->reason || function->is_removed || function->file->fd < 0)
			continue;
		call_stacks_drop(&calls->stacks, TIMED_INDEX(function->plan.id));
		if (function->is_chosen)
			log_debug("--calls auto drops %s: %s", function->name, function->reason);
		else if (count++ < MOST_NAMES)
			log_warning("%s is not timed from now on: %s%s", function->name,
				    function->reason,
				    function->calls_per_second ?
					    "; raise that, up to 100 for no limit" :
					    "");
	}
	if (count > MOST_NAMES)
		log_warning("nor are %s more; 'iptbpf report --format=json' will name them",
			    text_count(count - MOST_NAMES).text);
	timed_probes_remove_untimed(&calls->functions);
}

int calls_set(struct calls *calls, const struct id_list *pids, const char *command_path,
	      char *const *command)
{
	uint64_t begin_ns = clock_now_ns();
	int error = calls ? listed_set(&calls->listed, pids, command_path, command) : 0;

	if (!calls || error)
		return error;
	remove_untimed(calls);
	array_for_each(pid, pids)
		budget_watch(&calls->budget, *pid);
	log_debug("attached the probes of %zu functions in %s", calls->functions.all.count,
		  text_duration(clock_now_ns() - begin_ns).text);
	return 0;
}

void calls_mapped(struct calls *calls, const struct mapped_file *mapped, uint32_t parent_pid,
		  struct cached_binary *cached)
{
	struct target_info target;

	if (calls && (!calls->host.system_wide ||
		      !programs_read_target(calls->host.programs, mapped->pid, &target)))
		listed_mapped(&calls->listed, mapped, parent_pid, cached);
}

void calls_follow(struct calls *calls, const struct record *record)
{
	if (!calls)
		return;
	timed_functions_follow(&calls->functions, record);
	call_stacks_follow(&calls->stacks, record);
	if (record->kind == RECORD_EXIT && record->task.last) {
		cpu_clocks_end(&calls->budget.clocks, record->pid, record->time_ns);
		calls->needs_review |= calls->budget.share && !calls->budget.clocks.table;
	}
	if (!calls->host.options->is_auto)
		return;
	if (record->kind == RECORD_SAMPLE && record->sample.cause == SAMPLE_TIMER &&
	    !calls->host.system_wide)
		budget_watch(&calls->budget, record->pid);
	if (record->kind == RECORD_SAMPLE && record->sample.cause != SAMPLE_WAKING)
		chooser_take_stack(&calls->chooser, record);
	if (record->kind == RECORD_TRIGGER && record->trigger.cause == TRIGGER_SLOW_CALL)
		chooser_take_slow_call(&calls->chooser, record);
}

static void review(struct calls *calls)
{
	calls->needs_review = false;
	budget_review(&calls->budget, &calls->functions);
	remove_untimed(calls);
}

void calls_take(struct calls *calls, const struct call_message *message)
{
	struct timed_function *function = calls->functions.all.items[message->id];
	const struct message *head = &message->head;
	bool is_entry = message->step == STEP_ENTRY;
	struct call_exits exits = { 0 };

	calls->needs_review |= budget_charge(
		&calls->budget, timed_probes_payer(&calls->functions, message), message);
	calls->cost_ns += message->cost_ns;
	/* Its probes were still in place when this was sent. */
	if (is_entry && function->reason)
		return;
	if (is_entry)
		exits = seen_callers_note(&calls->functions, function, head->ids.pid,
					  message->return_address, head->time_ns);
	if (is_entry && head->time_ns > function->needed_ns + NEED_INTERVAL_NS) {
		function->needed_ns = head->time_ns;
		calls->host.need_code(calls->host.records.context, head->ids.pid, message->function,
				      head->time_ns);
	}
	call_stacks_take(&calls->stacks, message, exits);
}

void calls_end_drain(struct calls *calls)
{
	if (calls && calls->needs_review)
		review(calls);
}

/* Without slow calls to explain, short functions are as much of interest as long ones. */
static enum chooser_scope scope_of(const struct calls *calls)
{
	if (!calls->host.keeps_only_slow)
		return CHOOSE_ANY;
	return budget_room(&calls->budget) == ROOM_FOR_ANY ? CHOOSE_LARGE : CHOOSE_LONG;
}

void calls_tick(struct calls *calls)
{
	struct uprobes *uprobes = calls ? &calls->functions.files.uprobes : NULL;

	if (!calls)
		return;
	/* Nothing tells what the probes cost between runs, so they must not stay. */
	if (!calls->is_running) {
		if (!uprobes->is_suspended)
			uprobes_suspend(uprobes, true);
		return;
	}
	review(calls);
	if (budget_room(&calls->budget) != ROOM_FOR_NONE)
		chooser_choose(&calls->chooser, scope_of(calls));
}

void calls_set_running(struct calls *calls, bool is_running)
{
	if (!calls)
		return;
	calls->is_running = is_running;
	if (!is_running)
		call_stacks_clear(&calls->stacks, clock_now_ns());
	else if (calls->functions.files.uprobes.is_suspended)
		uprobes_suspend(&calls->functions.files.uprobes, false);
}

static void add_to_list(void *list, const struct finished_call *call)
{
	array_push((struct finished_calls *)list, *call);
}

/* Whether the slow call's function is known, and none of `list` is that call already. */
static bool needs_frame(const struct finished_calls *list, const struct record *hit)
{
	array_for_each(call, list)
		if (call->body.address == hit->trigger.address)
			return false;
	return hit->trigger.address;
}

static void put_kept(struct calls *calls, const struct record *hit, uint64_t since_ns)
{
	bool is_slow_call = hit && hit->trigger.cause == TRIGGER_SLOW_CALL;
	struct finished_calls list = { 0 };

	if (!hit && calls->host.keeps_only_slow)
		return;
	if (is_slow_call)
		since_ns = hit->trigger.begin_ns;
	recent_calls_list(&calls->kept, since_ns, &list);
	call_stacks_peek(&calls->stacks, clock_now_ns(), &(struct call_sink){ add_to_list, &list });
	if (is_slow_call)
		finished_calls_narrow(&list, hit,
				      calls->host.trigger.holds && needs_frame(&list, hit));
	array_for_each(call, &list) {
		if (call->body.ended == TIMED_CUT)
			calls->host.need_code(calls->host.records.context, call->pid,
					      call->body.address, call->end_ns);
		put_call(calls, call);
	}
	if (is_slow_call && calls->kept.evicted_ns > since_ns)
		log_warning(
			"a snapshot lacks the calls of its first %s, which the history no longer held; raise --history-size",
			text_duration(calls->kept.evicted_ns - since_ns).text);
	array_free(&list);
}

void calls_close_recording(struct calls *calls, const struct record *hit, uint64_t since_ns)
{
	if (!calls)
		return;
	if (calls->host.history_bytes)
		put_kept(calls, hit, since_ns);
	else
		call_stacks_split(&calls->stacks, clock_now_ns());
	array_for_each(item, &calls->functions.all) {
		struct timed_function *function = *item;

		function->needed_ns = 0;
		if (function->reason)
			record_sink_put(&calls->host.records,
					&(struct record){
						.kind = RECORD_UNTIMED_FUNCTION,
						.time_ns = function->untimed_ns,
						.untimed_function = {
							function->name, function->calls_per_second,
							function->reason,
							budget_unprobed_calls(function) } });
	}
}

/* Prints a line with the functions that `auto` has kept, or has dropped, if there are any. */
static void list_chosen(const struct calls *calls, bool dropped, const char *what)
{
	size_t count = 0, size;
	char *names;
	FILE *out = memory_checked(open_memstream(&names, &size));

	array_for_each(function, &calls->functions.all)
		if ((*function)->is_chosen && !!(*function)->reason == dropped &&
		    count++ < MOST_NAMES)
			fprintf(out, "%s%s", count > 1 ? ", " : "", (*function)->name);
	if (count > MOST_NAMES)
		fprintf(out, " and %s more", text_count(count - MOST_NAMES).text);
	fclose(out);
	if (count)
		log_info("--calls auto %s: %s.", what, names);
	free(names);
}

static void log_unprobed_calls(const struct calls *calls)
{
	struct call_estimate all = { 0 };
	size_t count = 0;

	array_for_each(function, &calls->functions.all) {
		const struct call_estimate own = budget_unprobed_calls(*function);

		count += (*function)->calls_per_second != 0;
		all.count += own.count;
		all.is_low |= own.is_low;
	}
	if (count)
		log_info("What was too hot had an estimated %s further calls%s.",
			 text_count(all.count).text, call_estimate_caveat(&all));
}

int calls_summarize(const struct calls *calls, struct calls_losses *losses)
{
	const struct uprobes *uprobes = calls ? &calls->functions.files.uprobes : NULL;

	*losses = (struct calls_losses){ 0 };
	if (!calls)
		return 0;
	*losses = (struct calls_losses){ calls->stacks.missed_exits, uprobes->late_children };
	log_info("Timed %s call%s of %s function%s, whose probes took about %s.",
		 text_count(calls->stacks.count).text, text_plural(calls->stacks.count),
		 text_count(calls->functions.all.count).text,
		 text_plural(calls->functions.all.count), text_duration(calls->cost_ns).text);
	list_chosen(calls, false, "kept");
	list_chosen(calls, true, "dropped as too hot, or unfit");
	log_unprobed_calls(calls);
	if (calls->host.options->is_auto && !calls->chooser.chosen_count)
		log_notice(
			"--calls auto saw too few samples%s to choose from; record for longer, or name the functions",
			calls->host.trigger.holds ? " under the trigger" : "");
	if (calls->stacks.missed_exits)
		log_info(
			"%s call%s returned to a caller that had no probe yet, and %s cut where last seen.",
			text_count(calls->stacks.missed_exits).text,
			text_plural(calls->stacks.missed_exits),
			calls->stacks.missed_exits == 1 ? "is" : "are");
	if (calls->listed.late_files || uprobes->interruptions)
		log_warning(
			"some code ran for a moment before it got its probes, so calls may be missing; attach with -p once it is loaded, or name its file as NAME@LIBRARY");
	return listed_check_found(&calls->listed);
}
