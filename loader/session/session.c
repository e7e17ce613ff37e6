// SPDX-License-Identifier: BSD-2-Clause
/*
 * The session's event loop and its end. The main thread waits in epoll for signals, the sideband,
 * the source, `ctl`, CPU hotplug and the targets' exits. Every TICK_NS it also drains what asked
 * for no wake-up, and does its chores.
 */
#include "loader/session/session.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "common/text.h"
#include "loader/session/internal.h"
#include "loader/trigger/trigger.h"

#define TICK_NS (100 * NS_PER_MS)
#define TICKS_A_SECOND (NS_PER_S / TICK_NS)
#define CLOCK_INTERVAL_NS (150 * NS_PER_MS)
#define SUSPEND_GRACE_MS 100
#define COMMAND_GRACE_MS 2000

/* What has become readable. */
enum loop_event {
	FROM_SIGNAL,
	FROM_SIDEBAND,
	FROM_SOURCE,
	FROM_CONTROL,
	FROM_HOTPLUG,
	FROM_TARGET
};

static void watch(const struct session *session, int fd, enum loop_event cause)
{
	struct epoll_event event = { .events = EPOLLIN | (cause == FROM_TARGET ? EPOLLONESHOT : 0),
				     .data.u32 = cause };

	if (fd >= 0)
		epoll_ctl(session->epoll_fd, EPOLL_CTL_ADD, fd, &event);
}

static void watch_all(const struct session *session)
{
	watch(session, session->signal_fd, FROM_SIGNAL);
	watch(session, sideband_poll_fd(session->sideband), FROM_SIDEBAND);
	watch(session, session->source ? session->source->poll_fd : -1, FROM_SOURCE);
	watch(session, session->ctl.clients.poll_fd, FROM_CONTROL);
	watch(session, session->hotplug.fd, FROM_HOTPLUG);
	array_for_each(target, &session->targets.list)
		watch(session, target->pidfd, FROM_TARGET);
}

/*
 * Ctrl-Z stops the command and the recorder alike. PT must pause first, since nobody will drain it,
 * so this waits a moment for the command's stop to be reported.
 */
static void suspend(struct session *session)
{
	struct pollfd sideband = { .fd = sideband_poll_fd(session->sideband), .events = POLLIN };

	for (int waited_ms = 0;
	     session->options->command && session->state.phase == SESSION_RUNNING &&
	     waited_ms < SUSPEND_GRACE_MS;
	     waited_ms += 10) {
		poll(&sideband, 1, 10);
		session_collect(session);
		session_follow_stops(session);
	}
	output_write_pending(session->output);
	log_status_clear();
	raise(SIGSTOP);
}

static void take_signals(struct session *session)
{
	struct signalfd_siginfo info;

	while (read(session->signal_fd, &info, sizeof(info)) == sizeof(info)) {
		if (info.ssi_signo == SIGCHLD)
			timeline_jobs_check(&session->timeline_jobs);
		else if (info.ssi_signo == SIGUSR2)
			session_dump(session);
		else if (info.ssi_signo == SIGTSTP)
			suspend(session);
		else
			session_end(session, false);
		session->interrupted |= info.ssi_signo == SIGINT;
	}
}

static void change_cpu(void *context, uint32_t cpu, bool online)
{
	struct session *session = context;

	sideband_cpu_changed(session->sideband, cpu, online);
	session_tell_buffers(session, cpu_changed, cpu, online);
}

/* Once every target has exited, a session ends. A resident one only stops tracing. */
static void check_targets(struct session *session)
{
	if (!targets_all_gone(&session->targets))
		return;
	if (!session->options->resident)
		session_end(session, false);
	else if (session_is_tracing(session->state))
		session_stop(session);
}

static void drain_source(struct session *session)
{
	struct source *source = session->source;

	if (!source)
		return;
	source->ops->drain(source);
	session_check_space(session);
	/* With --count the recording is done. Without, samples go on until the target exits. */
	if (source->progress == SOURCE_FAILED ||
	    (source->progress == SOURCE_FINISHED && session->source_options.function_calls &&
	     !session->options->resident))
		session_end(session, source->progress == SOURCE_FAILED);
}

static void tick(struct session *session, uint64_t number)
{
	drain_source(session);
	session_collect(session);
	session_check_stuck_calls(session);
	calls_tick(session->processes.calls);
	trigger_tick(session->processes.trigger);
	sideband_report_losses(session->sideband);
	if (number % TICKS_A_SECOND == 0)
		process_tracker_tidy(&session->processes);
	/* In case a PAUSE or RESUME record was dropped. */
	session->pauses.needs_look = true;
	hotplug_check(&session->hotplug, change_cpu, session);
	check_targets(session);
	if (session->state.pt == PT_IS_ON &&
	    clock_now_ns() - session->clock_ns >= CLOCK_INTERVAL_NS)
		session_put_clock(session);
	if (output_recording_nearly_full(session->output)) {
		log_notice(
			"the recording has nearly as many threads or mappings as one can hold, so its first part becomes a snapshot; decode each on its own");
		if (session_dump(session))
			session_end(session, true);
	}
	if (output_write_pending(session->output))
		session_end(session, true);
	session_show_progress(session);
}

static void respond(struct session *session, enum loop_event cause)
{
	switch (cause) {
	case FROM_SIGNAL:
		take_signals(session);
		break;
	case FROM_SIDEBAND:
		session_collect(session);
		break;
	case FROM_SOURCE:
		drain_source(session);
		break;
	case FROM_CONTROL:
		session_serve_request(session);
		break;
	case FROM_HOTPLUG:
		hotplug_check(&session->hotplug, change_cpu, session);
		break;
	case FROM_TARGET:
		session_collect(session);
		check_targets(session);
		break;
	}
}

static void run_loop(struct session *session)
{
	uint64_t now_ns = clock_now_ns(), tick_ns = now_ns + TICK_NS, ticks = 0;
	uint64_t end_ns =
		session->options->duration_ns ? now_ns + session->options->duration_ns : UINT64_MAX;

	while (session->state.phase != SESSION_STOPPING && now_ns < end_ns) {
		uint64_t wait_ns = MAX(MIN(tick_ns, end_ns), now_ns) - now_ns;
		struct epoll_event events[8];
		int count = epoll_wait(session->epoll_fd, events, ARRAY_SIZE(events),
				       (int)howmany(wait_ns, NS_PER_MS));

		for (int i = 0; i < count && session->state.phase != SESSION_STOPPING; i++)
			respond(session, events[i].data.u32);
		if (session->state.phase != SESSION_STOPPING && clock_now_ns() >= tick_ns) {
			tick(session, ticks++);
			tick_ns = clock_now_ns() + TICK_NS;
		}
		session_follow_stops(session);
		now_ns = clock_now_ns();
	}
}

/*
 * Writes to --ready-fd. A resident session also lets go of its terminal, so `ctl init` can return.
 */
static void say_ready(const struct session_options *options)
{
	int null_fd = options->resident ? open("/dev/null", O_RDWR | O_CLOEXEC) : -1;

	for (int fd = STDIN_FILENO; null_fd >= 0 && fd <= STDERR_FILENO; fd++)
		dup2(null_fd, fd);
	file_close(&null_fd);
	if (options->ready_fd < 0)
		return;
	if (file_write_all(options->ready_fd, "\n", 1))
		log_notice("cannot write to --ready-fd %d; its reader has gone", options->ready_fd);
	if (options->ready_fd > STDERR_FILENO)
		close(options->ready_fd);
}

static void release_command(struct session *session)
{
	struct trigger *trigger = session->processes.trigger;

	if (!trigger || !trigger_needs_stop_at_exec(trigger)) {
		command_release(&session->command);
	} else if (command_release_and_stop(&session->command)) {
		trigger_note_stop(trigger, (uint32_t)session->command.pid);
		session_collect(session);
		trigger_note_stop(trigger, 0);
		command_continue(&session->command);
	}
}

/* Removes every uprobe and BPF program, so that the target no longer pays for them. */
static void release_bpf(struct session *session)
{
	trigger_free(session->processes.trigger);
	calls_free(session->processes.calls);
	sideband_destroy(session->sideband);
	runtimes_free(session->processes.runtimes);
	session->processes.runtimes = NULL;
	programs_destroy(session->programs);
	process_tracker_free(&session->processes);
}

static void destroy_source(struct session *session)
{
	if (!session->source)
		return;
	session->ledger.failed |= session->source->progress == SOURCE_FAILED;
	freezer_destroy(session->freezer);
	session->freezer = NULL;
	session->source->ops->destroy(session->source);
	session->source = NULL;
}

/* Completes the recording, waits for the snapshots' timelines, and prints the summary. */
static void finish(struct session *session)
{
	session_end(session, false);
	session->ledger.failed |= session_finish_recording(session) != 0;
	destroy_source(session);
	ctl_server_stop_listening(&session->ctl); /* so that no client waits for the timelines */
	timeline_jobs_finish(&session->timeline_jobs, session->signal_fd);
	session->ledger.failed |= session->timeline_jobs.failed;
	session_summarize(session);
}

/* With a trigger or `ctl`, the snapshots are what matters, and the final recording gets none. */
static void write_final_timeline(struct session *session)
{
	const struct session_options *options = session->options;
	bool wants_timeline = !trigger_is_set(&options->sideband.trigger) && !options->resident;

	if (wants_timeline && options->decode && !session->ledger.failed) {
		timeline_jobs_add(&session->timeline_jobs, TIMELINE_OF_TOP_RECORDING);
		timeline_jobs_finish(&session->timeline_jobs, session->signal_fd);
	} else if (wants_timeline) {
		char *folder = text_shell_word_copy(options->output.path);

		log_info("See its timeline with: iptbpf open %s", folder);
		free(folder);
	}
	session->ledger.failed |= session->timeline_jobs.failed;
}

/* 1 if the session failed, or else the status of a command that has ended, or else 0. */
static int exit_status(const struct session *session)
{
	const struct command *command = &session->command;
	/* After Ctrl-C the command is probably exiting too. The recorder never ends it. */
	int grace_ms = session->interrupted ? COMMAND_GRACE_MS : 0;
	int status = command->released ? command_wait(command, grace_ms) : 0;

	if (status < 0)
		log_info("%s runs on as process %d.", command->path, command->pid);
	return session->ledger.failed ? 1 : MAX(status, 0);
}

static void destroy(struct session *session)
{
	output_destroy(session->output);
	command_forget(&session->command);
	targets_free(&session->targets);
	hotplug_close(&session->hotplug);
	file_close(&session->epoll_fd);
	file_close(&session->signal_fd);
	id_list_free(&session->source_options.pids);
	array_free(&session->gone_threads);
	array_free(&session->snapshots.hits);
	array_free(&session->snapshots.kept);
	array_free(&session->snapshots.streams);
	free(session->left_out);
	session_state_apply(&session->state, ACTION_DESTROY);
	ctl_server_destroy(&session->ctl, !session->ledger.failed);
}

int session_run(const struct session_options *options)
{
	struct session session = { .options = options, .epoll_fd = -1, .signal_fd = -1 };
	bool has_begun;
	int status;

	ctl_server_init(&session.ctl);
	hotplug_open(&session.hotplug);
	has_begun = !session_set_up(&session) && (options->resident || !session_start(&session));
	session.ledger.failed = !has_begun;
	if (has_begun) {
		watch_all(&session);
		release_command(&session);
		say_ready(options);
		run_loop(&session);
		finish(&session);
	}
	destroy_source(&session);
	release_bpf(&session);
	if (has_begun)
		write_final_timeline(&session);
	status = exit_status(&session);
	destroy(&session);
	return status;
}
