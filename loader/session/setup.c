// SPDX-License-Identifier: BSD-2-Clause
/*
 * Creates the parts of a session, and completes its options with what only the machine can tell.
 * Everything that can be refused comes before the output folder, so a refusal changes nothing.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "common/arch/architecture.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "loader/host/cpus.h"
#include "loader/host/descriptors.h"
#include "loader/probes/hit_cost.h"
#include "loader/pt/aux_pause.h"
#include "loader/pt/config_parser.h"
#include "loader/pt/describe.h"
#include "loader/pt/sources.h"
#include "loader/session/internal.h"
#include "loader/stepper/source.h"
#include "loader/trigger/trigger.h"

#define MAX_SEARCHES 8 /* for descendants; each finds a further generation of the newly born */

/* BPF reports ids of our pid namespace, and they are looked up in /proc, so the two must agree. */
static int check_proc(struct session *session)
{
	char self[16] = "", pid[16];

	snprintf(pid, sizeof(pid), "%d", getpid());
	if (readlink("/proc/self", self, sizeof(self) - 1) < 0 || strcmp(self, pid) != 0)
		return log_failure(
			-ENOENT,
			"/proc is missing, or shows another pid namespace; run 'mount -t proc proc /proc' in this one");
	return 0;
}

static int check_cpus(struct session *session)
{
	struct id_list possible = { 0 };
	int error = 0;

	cpus_possible(&possible);
	array_for_each(cpu, &session->options->source.cpus)
		if (!error && possible.count && !id_list_has(&possible, *cpu))
			error = log_failure(-ENODEV, "there is no CPU %u; this machine has 0-%u",
					    *cpu, possible.items[possible.count - 1]);
	id_list_free(&possible);
	return error;
}

/* Sets `*absence` to why this machine has no PT, if PT was wanted. */
static int choose_source(struct session *session, const char **absence)
{
	enum pt_use pt = session->options->pt;

	if (pt == PT_STEP && step_absence())
		return log_failure(
			-ENODEV, "no stepping: %s; leave out --pt=step for samples and scheduling",
			step_absence());
	if (pt == PT_STEP)
		session->source_options.kind = SOURCE_STEP;
	else if (pt != PT_OFF)
		*absence = pmu_absence();
	if (*absence && pt == PT_ON)
		return log_failure(
			-ENODEV, "no Intel PT: %s; leave out --pt=on for samples and scheduling%s",
			*absence, step_absence() ? "" : ", or use --pt=step");
	if (*absence || pt == PT_OFF)
		session->source_options.kind = SOURCE_NONE;
	return 0;
}

static int prepare_command(struct session *session)
{
	const struct session_options *options = session->options;
	int error;

	if (!options->command)
		return 0;
	error = command_prepare(&session->command, options->command,
				options->command_as_root ? NULL : &options->output.owner,
				options->ready_fd, options->pt == PT_STEP);
	if (error)
		return error;
	session->source_options.command_path = session->command.path;
	id_list_add(&session->source_options.pids, (uint32_t)session->command.pid);
	return 0;
}

/* Signals arrive through the event loop. A failed write gives an errno, and no signal. */
static int take_over_signals(struct session *session)
{
	static const int handled[] = { SIGINT, SIGTERM, SIGHUP, SIGCHLD, SIGUSR2, SIGTSTP };
	struct sigaction hangup;
	sigset_t signals;

	sigaction(SIGHUP, NULL, &hangup);
	sigemptyset(&signals);
	for (size_t i = 0; i < ARRAY_SIZE(handled); i++)
		if (handled[i] != SIGHUP || hangup.sa_handler != SIG_IGN) /* as under nohup */
			sigaddset(&signals, handled[i]);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	signal(SIGCHLD, SIG_DFL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	session->signal_fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
	session->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (session->signal_fd < 0 || session->epoll_fd < 0)
		return log_failure(-errno, "cannot wait for signals: %s; raise 'ulimit -n'",
				   strerror(errno));
	return 0;
}

static int open_control(struct session *session)
{
	return ctl_server_open(&session->ctl, session->options->name);
}

static int find_targets(struct session *session)
{
	int error = 0;

	descriptors_raise_limit();
	array_for_each(pid, &session->source_options.pids)
		error = error ? error : targets_add_process(&session->targets, *pid);
	array_for_each(tid, &session->options->source.tids)
		error = error ? error : targets_add_thread(&session->targets, *tid);
	return error;
}

/* Stepping can go on without BPF, and then leaves `programs` NULL. */
static int load_programs(struct session *session)
{
	const struct sideband_options *options = &session->sideband_options;
	const struct programs_options wanted = sideband_programs_options(options);
	struct failure failure;
	int error = programs_load(&wanted, &session->programs, &failure);

	if (error && options->stepped && !options->pin_path && !options->required_features &&
	    !options->command_lines && !calls_choice_of(&options->calls)) {
		log_info("No stack samples or CR3s: %s. Names and mappings come from /proc.",
			 failure.cause);
		return 0;
	}
	if (error)
		return failure_log(&failure, error);
	session->left_out = programs_describe_left_out(session->programs);
	if (session->left_out)
		log_warning("recording without %s", session->left_out);
	hit_cost_measure_uprobes(session->programs);
	if (options->trigger.function)
		session->processes.trigger =
			trigger_new(&options->trigger, session->programs, &session->processes.tasks,
				    &session->processes.binaries);
	if (calls_choice_of(&options->calls))
		session->processes.calls = calls_new(session_calls_host(session));
	error = sideband_create(options, session->programs, &session->processes,
				&session->sideband);
	return error || !options->pin_path ? error :
					     programs_pin(session->programs, options->pin_path);
}

/* perf has no CR3 filter, but following the process that owns the CR3 traces the same. */
static int target_cr3_owner(struct session *session, uint64_t cr3)
{
	uint32_t pid = programs_find_cr3_owner(session->programs, cr3);

	if (!pid)
		return log_failure(
			-ESRCH,
			"no process has the CR3 %#" PRIx64
			"; 'decode --format=sideband' lists those of a recording, or name the process with -p",
			cr3);
	if (id_list_has(&session->targets.pids, pid))
		return 0;
	if (session->targets.pids.count)
		return log_failure(
			-EINVAL,
			"cr3-match selects process %u, which is not the target; give only one of the two",
			pid);
	id_list_add(&session->source_options.pids, pid);
	return targets_add_process(&session->targets, pid);
}

int session_add_target(struct session *session, uint32_t pid, uint32_t tid, bool awaits_exec)
{
	int error = session->programs ?
			    programs_add_target(session->programs, pid, tid, awaits_exec) :
			    0;

	/* CPU-wide PT also traces the steps that lead to the exec, and so needs those mappings. */
	if (awaits_exec && !session->source_options.system_wide)
		session->processes.command_pid = pid;
	if (error)
		log_error("cannot add %u to the targets: %s; name fewer", tid ? tid : pid,
			  strerror(-error));
	return error;
}

/* Above this limit the kernel would skip samples in silence, and each stands for a fixed time. */
static void limit_sample_rate(struct sideband_options *options)
{
	uint64_t most_hz;
	char text[24];

	file_read_text(AT_FDCWD, "/proc/sys/kernel/perf_event_max_sample_rate", text, sizeof(text));
	if (parse_number(text, &most_hz) || options->sample_hz <= most_hz)
		return;
	options->sample_hz = (uint32_t)most_hz;
	log_notice("sampling at only %u Hz; raise kernel.perf_event_max_sample_rate for more",
		   options->sample_hz);
}

/*
 * A pause stops one event, so it holds only a buffer that no other event writes to. The sampling
 * timer is needed to resume a thread or CPU on which the trigger is not called again.
 */
static bool can_use_aux_pause(const struct source_options *source,
			      const struct sideband_options *sideband)
{
	bool has_sole_events = source->kind == SOURCE_THREAD ||
			       (source->kind == SOURCE_CPU && source->system_wide);

	return has_sole_events && source->circular && trigger_is_set(&sideband->trigger) &&
	       sideband->sample_hz && aux_pause_exists();
}

static int create_sideband(struct session *session)
{
	struct sideband_options *sideband = &session->sideband_options;
	struct source_options *source = &session->source_options;
	struct config_items config;
	int error = config_items_parse(source, &config);

	if (error)
		return error;
	source->system_wide &= !config.cr3;
	if (!config.cr3 && !source->system_wide && !session->targets.list.count)
		return log_failure(-EINVAL,
				   "there is nothing to record; give -p PID, -t TID or -- COMMAND");
	sideband->system_wide = session->processes.system_wide = source->system_wide;
	session->processes.keeps_command_lines = sideband->command_lines;
	sideband->kernel_frames = config.kernel;
	/* Only context switches tell whose PT a CPU's buffer holds. */
	sideband->required_features =
		(source->kind == SOURCE_CPU ? FEATURE_BIT(FEATURE_SWITCHES) : 0) |
		(config.cr3 ? FEATURE_BIT(FEATURE_CR3S) : 0);
	limit_sample_rate(sideband);
	sideband->pauses_pt = source->uses_aux_pause = can_use_aux_pause(source, sideband);
	session->processes.host = session_sideband_host(session);
	error = load_programs(session);
	process_tracker_add_runtimes(&session->processes, session->programs);
	if (!error && config.cr3)
		error = target_cr3_owner(session, config.cr3);
	array_for_each(target, &session->targets.list)
		error = error ? error :
				session_add_target(session, target->pid, target->tid,
						   session->options->command);
	return error;
}

/*
 * BPF follows the births in a process only once it is a target. So the search for descendants is
 * repeated, until it finds none that was born meanwhile to a parent that was no target yet.
 */
static int add_descendants(struct session *session)
{
	struct source_options *source = &session->source_options;
	struct targets *targets = &session->targets;
	bool found_untraced = session->options->with_children && !session->options->command;
	int error = 0;

	for (int round = 0; found_untraced && !error && round < MAX_SEARCHES; round++) {
		size_t first_new = targets->list.count;

		error = targets_add_descendants(targets, &source->pids);
		found_untraced = false;
		for (size_t i = first_new; i < targets->list.count && !error; i++) {
			uint32_t pid = targets->list.items[i].pid;

			found_untraced |= !session->programs ||
					  programs_read_target(session->programs, pid,
							       &(struct target_info){ 0 });
			id_list_add(&source->pids, pid);
			error = session_add_target(session, pid, 0, false);
		}
	}
	source->descendant_count = targets->descendant_count;
	return error;
}

static int create_source(struct session *session)
{
	static source_constructor *const constructors[] = {
		[SOURCE_CPU] = cpu_source_create,
		[SOURCE_THREAD] = thread_source_create,
		[SOURCE_STEP] = step_source_create,
	};
	struct source_options *options = &session->source_options;

	if (options->kind == SOURCE_NONE)
		return 0;
	options->report_tasks = !session->programs;
	options->slow_call_ns = session->sideband_options.trigger.slower_than_ns;
	session->source_host = session_source_host(session);
	return constructors[options->kind](options, &session->source_host, &session->source);
}

static int create_freezer(struct session *session)
{
	if (!session->source || !session->source->buffer_ops ||
	    !trigger_is_set(&session->sideband_options.trigger))
		return 0;
	return freezer_create(session->programs, session->source, &session->freezer);
}

/* The steps before this can take seconds, with signals blocked. */
static int check_interruption(struct session *session)
{
	sigset_t pending;

	sigpending(&pending);
	if (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM))
		return log_failure(
			-EINTR,
			"interrupted before tracing began; nothing was recorded or changed");
	return 0;
}

static int create_output(struct session *session)
{
	static struct utsname kernel;
	const struct session_options *options = session->options;
	struct record start = { .kind = RECORD_START, .time_ns = clock_now_ns() };
	int error;

	uname(&kernel);
	start.start = (struct record_start){
		.version = RECORDING_VERSION,
		.source = session->source_options.kind,
		.sample_hz = programs_have(session->programs, FEATURE_SAMPLES) ?
				     session->sideband_options.sample_hz :
				     0,
		.system_wide = session->source_options.system_wide,
		.circular = session->source_options.circular,
		.has_scheduling = programs_have(session->programs, FEATURE_SWITCHES),
		.cr3_mask = programs_cr3_mask(),
		.tool_version = IPTBPF_VERSION,
		.kernel_release = kernel.release,
		.architecture = NATIVE_ARCHITECTURE->name,
		.left_out = session->left_out,
		.calls = calls_choice_of(&session->sideband_options.calls),
	};
	error = output_create(&options->output, &start, &session->output);
	if (!error)
		session->timeline_jobs = (struct timeline_jobs){
			.output = &options->output,
			.folder_fd = output_folder_fd(session->output),
			/* The stepper has recorded nothing but that function's calls. */
			.function = session->source_options.kind == SOURCE_STEP ?
					    NULL :
					    session->source_options.function,
		};
	return error;
}

static int set_trigger(struct session *session)
{
	struct trigger *trigger = session->processes.trigger;

	return trigger ? trigger_set(trigger, &session->targets.pids, session->command.path,
				     session->options->command) :
			 0;
}

static int set_calls(struct session *session)
{
	return calls_set(session->processes.calls, &session->targets.pids, session->command.path,
			 session->options->command);
}

int session_set_up(struct session *session)
{
	/* The command is forked early, to keep the signals and limits that we were given. */
	static int (*const steps[])(struct session *) = {
		check_proc,    check_cpus,	prepare_command,    take_over_signals, find_targets,
		open_control,  create_sideband, add_descendants,    set_trigger,       set_calls,
		create_source, create_freezer,	check_interruption, create_output,
	};
	const char *pt_absence = NULL;
	int error;

	session->sideband_options = session->options->sideband;
	session->source_options = session->options->source;
	/* `pids` grows, and so must be a list of our own. */
	session->source_options.pids = (struct id_list){ 0 };
	array_for_each(pid, &session->options->source.pids)
		id_list_add(&session->source_options.pids, *pid);
	error = choose_source(session, &pt_absence);
	for (size_t i = 0; !error && i < ARRAY_SIZE(steps); i++)
		error = steps[i](session);
	if (!error)
		error = sideband_begin(session->sideband);
	if (error)
		return error;
	session_state_apply(&session->state, ACTION_INIT);
	session_announce(session, pt_absence);
	return 0;
}
