// SPDX-License-Identifier: BSD-2-Clause
/* The recorder's side: it starts the stepper, and passes what that sends on to the session. */
#include "loader/stepper/source.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/oom.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "loader/processes/function_lookup.h"
#include "loader/stepper/channel.h"
#include "loader/stepper/emergency_detach.h"

/* IA32_RTIT_CTL as perf takes it: pass-through, TSC packets, branches. */
#define PT_CONFIG (1 << 0 | 1 << 10 | 1 << 13)
#define MESSAGES_AT_A_TIME 256
#define DETACH_TIMEOUT_MS 10000

struct step_source {
	struct source source; /* its poll_fd is the channel */
	const struct source_options *options;
	const struct source_host *host;
	int far_end; /* of the channel, until the stepper has taken it */
	pid_t stepper; /* 0 until it is started */
	struct step_tid_set *attached; /* the threads that it is attached to */
	char *suggestions; /* names like that of --function, if that was not found at first */
	char own_oom_score[8]; /* what the recorder has raised its own from, or "" */
	bool ready; /* the stepper has attached */
	bool done; /* it has sent its last message */
	bool ended; /* nothing more is read from it */
};

static struct step_source *step_source_of(const struct source *source)
{
	return container_of(source, struct step_source, source);
}

/* Takes the stepper's last message. A --function that it never found fails the recording. */
static void finish(struct step_source *step, bool function_found)
{
	const char *function = step->options->function;

	step->done = true;
	if (!function || function_found || !step->ready)
		return;
	step->source.progress = SOURCE_FAILED;
	if (step->suggestions)
		log_error("no function named %s was ever loaded; did you mean %s?", function,
			  step->suggestions);
	else
		log_error("no function named %s could be traced; check the name with `nm -C`",
			  function);
}

/* `payload` has `size` bytes, and room for one more. */
static void take_message(struct step_source *step, struct step_message *message, char *payload,
			 size_t size)
{
	const struct source_host *host = step->host;
	struct record *record = &message->record;
	struct stream_id stream = { .per_thread = true, .number = record->tid };

	payload[size] = '\0';
	switch (message->kind) {
	case STEP_MESSAGE_READY:
		step->ready = true;
		break;
	case STEP_MESSAGE_LOG:
		log_message(message->log_level, "%s", payload);
		break;
	case STEP_MESSAGE_PACKETS:
		host->write(host->context, stream, payload, size);
		break;
	case STEP_MESSAGE_STREAM_ENDED:
		host->stream_ended(host->context, stream);
		break;
	case STEP_MESSAGE_TASK:
		record->task.comm = payload;
		record_sink_put(&host->records, record);
		break;
	case STEP_MESSAGE_GAP:
		record_sink_put(&host->records, record);
		break;
	case STEP_MESSAGE_CODE:
		record->code.bytes = (const uint8_t *)payload;
		record->code.size = size;
		record_sink_put(&host->records, record);
		break;
	case STEP_MESSAGE_MAPPINGS:
		host->mappings_changed(host->context, record->pid, record->time_ns);
		/*
		 * The stepper holds the target until this answer, so that /proc still shows the
		 * change.
		 */
		send(step->source.poll_fd, "", 1, MSG_NOSIGNAL);
		break;
	case STEP_MESSAGE_FAILED:
		step->done = true;
		step->source.progress = SOURCE_FAILED;
		log_error("the target was let go, because the stepper %s", payload);
		break;
	case STEP_MESSAGE_DONE:
		finish(step, message->function_found);
		break;
	}
}

static bool set_oom_score(pid_t pid, int score)
{
	int fd = proc_open(pid, "oom_score_adj", O_WRONLY);
	bool done = dprintf(fd, "%d", score) > 0;

	file_close(&fd);
	return done;
}

/*
 * SIGKILL to the stepper may kill the target, so the OOM killer must choose another process. To
 * exempt the stepper takes CAP_SYS_RESOURCE. Without that the recorder offers itself first, and its
 * death makes the stepper detach.
 */
static void shield_from_oom_killer(struct step_source *step)
{
	if (!set_oom_score(step->stepper, OOM_SCORE_ADJ_MIN) &&
	    file_read_text(AT_FDCWD, "/proc/self/oom_score_adj", step->own_oom_score,
			   sizeof(step->own_oom_score)) > 0)
		set_oom_score(getpid(), OOM_SCORE_ADJ_MAX);
}

static void end_channel(struct step_source *step)
{
	if (step->own_oom_score[0])
		set_oom_score(getpid(), atoi(step->own_oom_score));
	step->ended = true;
	if (step->source.progress == SOURCE_WORKING)
		step->source.progress = SOURCE_FINISHED;
}

/* Frees the threads that a killed stepper has left, and marks their traces as cut short. */
static void rescue_targets(struct step_source *step)
{
	struct record gap = { .kind = RECORD_GAP,
			      .time_ns = clock_now_ns(),
			      .gap = { .id.per_thread = true, .cause = GAP_WRITE_FAILED } };
	pid_t rescuer = log_fork();

	if (!rescuer) {
		step_emergency_rescue(step->attached);
		_exit(0);
	}
	if (rescuer > 0)
		TEMP_FAILURE_RETRY(waitpid(rescuer, NULL, 0));
	step_tid_set_for_each(tid, step->attached) {
		gap.tid = gap.gap.id.number = tid;
		if (step_tid_set_is_reused(step->attached, tid) || proc_thread_owner(tid, &gap.pid))
			gap.pid = tid;
		record_sink_put(&step->host->records, &gap);
	}
}

static void reap_stepper(struct step_source *step)
{
	int silent = eventfd(0, EFD_CLOEXEC);

	/*
	 * A channel that has ended would be readable for ever, so a silent descriptor takes its
	 * place.
	 */
	dup3(silent, step->source.poll_fd, O_CLOEXEC);
	file_close(&silent);
	end_channel(step);
	waitpid(step->stepper, NULL, 0);
	if (step->done)
		return;
	step->source.progress = SOURCE_FAILED;
	rescue_targets(step);
	log_error(
		"the stepper (process %d) was killed, which is fatal to a target that was running "
		"traced code just then; "
		"to end a recording, signal iptbpf itself",
		step->stepper);
}

/* Handles one message, if it comes in time. Returns whether there was one. */
static bool receive(struct step_source *step, int timeout_ms)
{
	struct pollfd channel = { .fd = step->source.poll_fd, .events = POLLIN };
	struct {
		struct step_message message;
		char payload[STEP_MESSAGE_BYTES + 1];
	} packet;
	ssize_t size;

	if (step->ended || !step->stepper || TEMP_FAILURE_RETRY(poll(&channel, 1, timeout_ms)) <= 0)
		return false;
	size = TEMP_FAILURE_RETRY(
		recv(channel.fd, &packet, sizeof(packet.message) + STEP_MESSAGE_BYTES, 0));
	if (size < (ssize_t)sizeof(packet.message)) {
		reap_stepper(step);
		return false;
	}
	take_message(step, &packet.message, packet.payload, size - sizeof(packet.message));
	return true;
}

/* A library that is loaded later may have it, so a name that is missing now is only warned of. */
static void check_function_name(struct step_source *step)
{
	const struct source_options *options = step->options;
	struct code_files files = { 0 };
	bool found = false;

	if (options->command_path)
		code_files_add_command(&files, options->command_path);
	else
		array_for_each(pid, &options->pids)
			code_files_add_process(&files, *pid);
	array_for_each(tid, &options->tids)
		code_files_add_process(&files, *tid);
	array_for_each(file, &files)
		found = found || function_lookup(file->binary, options->function).count;
	if (!found && files.count) {
		step->suggestions =
			function_lookup_suggest(files.items, files.count, options->function);
		log_notice("%s and its libraries have no function named %s%s%s%s; "
			   "waiting for one to be loaded",
			   files.items[0].path, options->function,
			   step->suggestions ? " (did you mean " : "",
			   step->suggestions ? step->suggestions : "",
			   step->suggestions ? "?)" : "");
	}
	code_files_free(&files);
}

static int start(struct source *source)
{
	struct step_source *step = step_source_of(source);
	struct record config = {
		.kind = RECORD_PT_CONFIG,
		.time_ns = clock_now_ns(),
		.pt_config = { .config = PT_CONFIG, .user = true },
	};
	pid_t pid;

	if (step->stepper)
		return log_failure(
			-EOPNOTSUPP,
			"stepping cannot be started twice in one session; 'ctl reset' it, and begin another");
	record_sink_put(&step->host->records, &config);
	pid = log_fork();
	if (pid < 0)
		return log_failure(-errno, "cannot start the stepper (%s); raise `ulimit -u`",
				   strerror(errno));
	if (!pid)
		stepper_main(step->options, step->attached, step->far_end);
	step->stepper = pid;
	shield_from_oom_killer(step);
	file_close(&step->far_end);
	while (!step->ready && receive(step, -1))
		continue;
	return step->ready ? 0 : -EPERM;
}

/* Asks the stepper to detach, and takes its messages until it has. */
static void stop(struct source *source)
{
	struct step_source *step = step_source_of(source);

	if (!step->stepper || step->ended)
		return;
	kill(step->stepper, SIGTERM);
	while (receive(step, DETACH_TIMEOUT_MS))
		continue;
	if (!step->ended)
		log_warning(
			"a thread is stuck in the kernel; process %d will detach once it returns",
			step->stepper);
	end_channel(step);
}

static void drain(struct source *source)
{
	for (int i = 0; i < MESSAGES_AT_A_TIME && receive(step_source_of(source), 0); i++)
		continue;
}

/* A stepper that still runs finds the channel closed, and detaches. */
static void destroy(struct source *source)
{
	struct step_source *step = step_source_of(source);

	file_close(&source->poll_fd);
	file_close(&step->far_end);
	step_tid_set_free(step->attached);
	free(step->suggestions);
	free(step);
}

static const struct source_ops operations = {
	.start = start,
	.stop = stop,
	.drain = drain,
	.destroy = destroy,
};

static int check_options(const struct source_options *options)
{
	if (options->system_wide)
		return log_failure(-EINVAL,
				   "--pt=step cannot trace whole CPUs; use `iptbpf record`");
	if (options->kernel)
		return log_failure(-EINVAL,
				   "--pt=step cannot trace the kernel; leave out --kernel");
	if (options->config.count || options->filters.count)
		return log_failure(-EINVAL, "--config and --filter set up PT hardware; "
					    "with --pt=step, choose what to trace with --function");
	if (options->circular)
		return log_failure(-EINVAL,
				   "--pt=step has no circular buffers, and so no triggers; "
				   "choose what to trace with --function");
	return 0;
}

int step_source_create(const struct source_options *options, const struct source_host *host,
		       struct source **source)
{
	struct step_source *step;
	int error = check_options(options), ends[2];

	if (error)
		return error;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return log_failure(-errno, "cannot make a socket (%s); raise `ulimit -n`",
				   strerror(errno));
	step = memory_new(struct step_source);
	*step = (struct step_source){
		.source = { .ops = &operations, .poll_fd = ends[0], .starts_once = true },
		.options = options,
		.host = host,
		.far_end = ends[1],
		.attached = step_tid_set_create(),
	};
	if (options->function)
		check_function_name(step);
	*source = &step->source;
	return 0;
}

const char *step_absence(void)
{
	return NULL;
}
