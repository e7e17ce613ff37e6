// SPDX-License-Identifier: BSD-2-Clause
/* What a session tells its user: as it begins, while it runs, and when it is over. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"
#include "loader/host/proc.h"
#include "loader/session/internal.h"
#include "loader/stepper/source.h"
#include "loader/trigger/counts.h"
#include "loader/trigger/trigger.h"

/* A server's first process often does nothing but wait for its workers. */
static void hint_at_descendants(const struct session *session)
{
	const struct session_options *options = session->options;
	struct id_list found = { 0 };
	size_t untraced = 0;

	if (options->with_children || options->command || !options->source.pids.count ||
	    (options->source.system_wide && !options->sideband.trigger.function))
		return;
	proc_descendants(&options->source.pids, &found);
	array_for_each(pid, &found) {
		struct proc_status status;

		untraced +=
			!proc_read_status(*pid, &status) && status.state != 'Z' &&
			(!session->programs ||
			 programs_read_target(session->programs, *pid, &(struct target_info){ 0 }));
	}
	if (untraced)
		log_notice(
			"the target has %s descendant%s from before this recording, left out of it; "
			"add --with-children to trace the whole service",
			text_count(untraced).text, text_plural(untraced));
	id_list_free(&found);
}

void session_announce(const struct session *session, const char *pt_absence)
{
	const struct session_options *options = session->options;
	char *subject = session->source_options.system_wide ? memory_string("the whole machine") :
							      targets_describe(&session->targets);

	if (pt_absence)
		log_info("No Intel PT: %s. Recording samples and scheduling%s.", pt_absence,
			 step_absence() ? "" : "; --pt=step traces calls, slowly");
	if (options->pt == PT_STEP)
		log_notice(
			"--pt=step makes traced code thousands of times slower, and its times are not real ones%s",
			session->source_options.function ?
				"" :
				"; --function limits it to the calls of one function");
	hint_at_descendants(session);
	if (options->resident)
		log_info("Session '%s' is ready to trace %s into %s.", session->ctl.name, subject,
			 options->output.path);
	else if (!options->command && options->duration_ns)
		log_info("Recording %s for %s.", subject, text_duration(options->duration_ns).text);
	else if (!options->command)
		log_info("Recording %s. Ctrl-C ends it.", subject);
	free(subject);
}

void session_show_progress(const struct session *session)
{
	const struct output_totals *totals = output_totals(session->output);
	char pt[64] = "", snapshots[48] = "";

	/* A line that is redrawn would garble what the command or a timeline job prints. */
	if (session->options->command || session->timeline_jobs.pid)
		return;
	if (session->source && !session->source_options.circular)
		snprintf(pt, sizeof(pt), "  %s of PT", text_size(totals->pt_bytes).text);
	if (session->source_options.circular)
		snprintf(snapshots, sizeof(snapshots), "  %u snapshot%s", totals->snapshots,
			 text_plural(totals->snapshots));
	log_status("%s %.1f s%s  %s samples  %s switches%s  %s lost",
		   session_phase_name(session->state.phase),
		   (double)session_traced_ns(session) / NS_PER_S, pt,
		   text_count(totals->timer_samples).text,
		   text_count(totals->records[RECORD_SWITCH]).text, snapshots,
		   text_count(totals->lost_records + totals->gaps[GAP_OVERRUN]).text);
}

static int summarize_trigger(const struct session *session)
{
	const struct trigger_options *options = &session->options->sideband.trigger;
	const struct trigger *trigger = session->processes.trigger;
	uint64_t hits = programs_state(session->programs)->calls.instant_hits +
			(trigger ? trigger_slow_calls(trigger) : 0);
	uint64_t skipped = hits - MIN(hits, session->snapshots.kept.count);
	int error = trigger ? trigger_log_counts(trigger) : 0;

	if (error)
		return error;
	if (skipped && options->keep == KEEP_SLOWEST)
		log_info("Of %s hits, the slowest %s kept their snapshots.", text_count(hits).text,
			 text_count(hits - skipped).text);
	else if (skipped)
		log_info("%s further hit%s got no snapshot: %s--snapshots was reached.",
			 text_count(skipped).text, text_plural(skipped),
			 options->signals || !options->slower_than_ns ? "one was being taken, or " :
									"");
	return 0;
}

static void summarize_stacks(const struct session *session, const struct output_totals *totals)
{
	if (totals->cut_stacks * 10 > totals->timer_samples && totals->timer_samples >= 100)
		log_info("%s of the stacks end early; %s.", text_count(totals->cut_stacks).text,
			 session->options->sideband.stacks == STACKS_AUTO ?
				 "they are marked so" :
				 "--stacks=auto may get further");
}

void session_summarize(struct session *session)
{
	bool has_trigger = trigger_is_set(&session->options->sideband.trigger);
	const struct output_totals *totals = output_totals(session->output);
	uint64_t stuck = sideband_waiting_throughout(session->sideband);
	char pt[64] = "", snapshots[48] = "", waiting[80] = "", *verdict;
	struct calls_losses lost;

	if (has_trigger && summarize_trigger(session))
		session->ledger.failed = true;
	if (session->processes.trigger) {
		session->ledger.missed_calls = trigger_missed_calls(session->processes.trigger);
		session->ledger.late_children = trigger_late_children(session->processes.trigger);
	}
	session->ledger.failed |= calls_summarize(session->processes.calls, &lost) != 0;
	session->ledger.missed_calls += lost.missed_exits;
	session->ledger.late_children = MAX(session->ledger.late_children, lost.late_children);
	if (session->programs) {
		const volatile struct probe_state *probes = programs_state(session->programs);

		session->ledger.unseen_waits = probes->switches_rebuilt;
		session->ledger.passed_over_waits = probes->long_waits_passed_over;
	}
	ledger_close(&session->ledger, totals);
	verdict = ledger_verdict(&session->ledger);
	if (session->source_options.kind != SOURCE_NONE)
		snprintf(pt, sizeof(pt), "%s of PT, ", text_size(totals->pt_bytes).text);
	if (totals->snapshots || has_trigger)
		snprintf(snapshots, sizeof(snapshots), "%u snapshot%s, ", totals->snapshots,
			 text_plural(totals->snapshots));
	if (stuck)
		snprintf(waiting, sizeof(waiting), ", %s thread%s waiting throughout",
			 text_count(stuck).text, text_plural(stuck));
	log_info("Recorded %s into %s: %s%s%s sample%s, %s switch%s%s; %s.",
		 text_duration(session->traced_ns).text, session->options->output.path, snapshots,
		 pt, text_count(totals->timer_samples).text, text_plural(totals->timer_samples),
		 text_count(totals->records[RECORD_SWITCH]).text,
		 totals->records[RECORD_SWITCH] == 1 ? "" : "es", waiting, verdict);
	free(verdict);
	ledger_explain(&session->ledger);
	summarize_stacks(session, totals);
}
