// SPDX-License-Identifier: BSD-2-Clause
/*
 * The frames are read from the wakeup outwards, up to the first that shows how the kernel was
 * entered. A task is named only on such evidence: frames that say nothing leave the source unknown.
 *
 * A softirq is the hard case. It runs at the end of an interrupt, or when a task enables bottom
 * halves again, and then does whatever work is pending on that CPU. The work is the task's own only
 * if it is the delivery of a packet that the task has just sent to this machine.
 */
#include "loader/sideband/wakeup_sources.h"

#include <stdio.h>
#include <string.h>

#include "common/bisect.h"
#include "common/kallsyms.h"
#include "include/arch.h"

/* What a function on the stack tells of a wakeup. */
enum sign {
	SIGN_NONE,
	SIGN_WAKEUP, /* the frames within this one are the tracer's own */
	SIGN_TIMER,
	SIGN_DISK,
	SIGN_NETWORK,
	SIGN_LOCAL_PACKET, /* the delivery of packets from loopback and veth devices */
	SIGN_SENDER, /* a task sends a packet */
	SIGN_SOFTIRQ,
	SIGN_INTERRUPT,
	SIGN_FAULT, /* as SIGN_TASK, in one of probe_state.entry_handlers */
	SIGN_TRAP, /* likewise */
	SIGN_TASK /* an exception, or the work that a task does on its way back to user mode */
};

struct telling_function {
	uint64_t begin, end;
	enum sign sign;
};

/* Beginnings of names, of which the first that fits counts. All are in the kernel's own text. */
static const struct {
	const char *prefix;
	enum sign sign;
} signs[] = {
	{ "try_to_wake_up", SIGN_WAKEUP },
	{ "hrtimer_wakeup", SIGN_TIMER },
	{ "__hrtimer_run_queues", SIGN_TIMER },
	{ "hrtimer_interrupt", SIGN_TIMER },
	{ "call_timer_fn", SIGN_TIMER },
	{ "run_timer_softirq", SIGN_TIMER },
	{ "bio_endio", SIGN_DISK },
	{ "blk_update_request", SIGN_DISK },
	{ "blk_mq_end_request", SIGN_DISK },
	{ "__blk_mq_end_request", SIGN_DISK },
	{ "blk_mq_complete_request", SIGN_DISK },
	{ "blk_complete_reqs", SIGN_DISK },
	{ "blk_done_softirq", SIGN_DISK },
	{ "end_page_writeback", SIGN_DISK },
	{ "folio_end_writeback", SIGN_DISK },
	{ "iomap_dio_complete_work", SIGN_DISK },
	{ "dio_aio_complete_work", SIGN_DISK },
	{ "net_rx_action", SIGN_NETWORK },
	{ "net_tx_action", SIGN_NETWORK },
	{ "__napi_poll", SIGN_NETWORK },
	{ "process_backlog", SIGN_LOCAL_PACKET },
	{ "__dev_queue_xmit", SIGN_SENDER },
	{ "ip_finish_output2", SIGN_SENDER },
	{ "ip6_finish_output2", SIGN_SENDER },
	{ "netif_rx", SIGN_SENDER },
	{ "release_sock", SIGN_SENDER },
	{ "__do_softirq", SIGN_SOFTIRQ },
	{ "handle_softirqs", SIGN_SOFTIRQ },
	{ "irq_exit", SIGN_INTERRUPT },
	{ "__irq_exit", SIGN_INTERRUPT },
	{ "irqentry_exit", SIGN_TASK },
	{ "exit_to_user_mode", SIGN_TASK },
	{ "do_exit", SIGN_TASK },
	NATIVE_KERNEL_ENTRIES,
};

static enum sign sign_of_name(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(signs); i++)
		if (name[0] == signs[i].prefix[0] &&
		    !strncmp(name, signs[i].prefix, strlen(signs[i].prefix)))
			return signs[i].sign;
	return SIGN_NONE;
}

/* The kernel's own symbols come first, in the order of their addresses. */
void wakeup_sources_load(struct wakeup_sources *sources, const char *path)
{
	struct telling_function open = { 0 };
	kallsyms_lines lines = { 0 };
	FILE *file = fopen(path, "re");
	size_t capacity = 0;
	char *text = NULL;

	if (!file)
		return;
	while (getline(&text, &capacity, file) > 0) {
		const struct record_kernel_symbol *symbol;

		lines.count = 0;
		kallsyms_parse(text, &lines);
		if (!lines.count || lines.items->symbol.address < open.begin)
			continue;
		symbol = &lines.items->symbol;
		if (symbol->address > open.begin) {
			open.end = symbol->address;
			if (open.sign)
				array_push(&sources->functions, open);
			open = (struct telling_function){ .begin = symbol->address };
		}
		if (symbol->module[0] || !strcmp(symbol->name, "_etext"))
			break;
		open.sign = open.sign ?: sign_of_name(symbol->name);
	}
	array_free(&lines);
	free(text);
	fclose(file);
}

void wakeup_sources_name_entry_handlers(const struct wakeup_sources *sources,
					volatile struct entry_handler handlers[MAX_ENTRY_HANDLERS])
{
	size_t count = 0;

	array_for_each(function, &sources->functions)
		if ((function->sign == SIGN_FAULT || function->sign == SIGN_TRAP) &&
		    count < MAX_ENTRY_HANDLERS)
			handlers[count++] = (struct entry_handler){
				(__u32)function->begin, (__u32)(function->end - function->begin),
				function->sign == SIGN_FAULT ? HANDLER_OF_FAULT : HANDLER_OF_TRAP
			};
}

void wakeup_sources_free(struct wakeup_sources *sources)
{
	array_free(&sources->functions);
}

/* A return address can lie just past the function that made the call. */
static enum sign sign_at(const struct wakeup_sources *sources, uint64_t return_address)
{
	const struct telling_function *function =
		bisect_last(&sources->functions, begin, return_address - 1);

	return function && return_address <= function->end ? function->sign : SIGN_NONE;
}

/* Who did the work that led to a wakeup. */
enum agent {
	AGENT_UNKNOWN,
	AGENT_TASK,
	AGENT_INTERRUPT /* or a softirq that is not the task's own */
};

/* Sets `*device` to the source that the innermost frame to name one names. */
static enum agent read_frames(const struct wakeup_sources *sources, const uint64_t *frames,
			      size_t count, enum wakeup_source *device)
{
	static const enum wakeup_source devices[] = { [SIGN_TIMER] = WAKEUP_TIMER,
						      [SIGN_DISK] = WAKEUP_DISK,
						      [SIGN_NETWORK] = WAKEUP_NETWORK,
						      [SIGN_LOCAL_PACKET] = WAKEUP_NETWORK };
	bool is_local_packet = false, is_past_softirq = false;

	for (size_t i = 0; i < count; i++) {
		enum sign sign = sign_at(sources, frames[i]);

		switch (sign) {
		case SIGN_NONE:
		case SIGN_WAKEUP:
			break;
		case SIGN_TIMER:
		case SIGN_DISK:
		case SIGN_NETWORK:
		case SIGN_LOCAL_PACKET:
			is_local_packet |= !*device && sign == SIGN_LOCAL_PACKET;
			*device = *device ?: devices[sign];
			break;
		case SIGN_SOFTIRQ:
			if (!is_local_packet)
				return AGENT_INTERRUPT;
			is_past_softirq = true;
			break;
		case SIGN_SENDER:
			if (is_past_softirq)
				return AGENT_TASK;
			break;
		case SIGN_INTERRUPT:
			return AGENT_INTERRUPT;
		case SIGN_FAULT:
		case SIGN_TRAP:
		case SIGN_TASK:
			return is_past_softirq ? AGENT_INTERRUPT : AGENT_TASK;
		}
	}
	return is_past_softirq ? AGENT_INTERRUPT : AGENT_UNKNOWN;
}

struct record_wakeup wakeup_sources_find(const struct wakeup_sources *sources,
					 const struct wakeup_message *message)
{
	enum wakeup_source device = WAKEUP_PLAIN;
	enum agent agent =
		read_frames(sources, (const void *)(message + 1), message->kernel_frames, &device);
	struct record_wakeup wakeup = { message->waker.pid, message->waker.tid, WAKEUP_PLAIN };

	if (agent == AGENT_INTERRUPT || message->context == WAKER_IDLE)
		return (struct record_wakeup){ .source = device };
	if (agent == AGENT_UNKNOWN && message->context == WAKER_IN_DOUBT)
		return (struct record_wakeup){ .source = device ?: WAKEUP_UNKNOWN };
	/* The journal's thread of ext4 wakes those who wait for a commit once that is written. */
	if (agent == AGENT_UNKNOWN && message->context == WAKER_KERNEL_THREAD)
		wakeup.source = strncmp(message->waker_comm, "jbd2/", 5) ? device : WAKEUP_DISK;
	/* A waker outside the recorder's pid namespace has no ids. */
	if (!wakeup.waker_tid && !wakeup.source)
		wakeup.source = WAKEUP_UNKNOWN;
	return wakeup;
}

uint32_t wakeup_sources_own_frames(const struct wakeup_sources *sources, const uint64_t *frames,
				   uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		if (sign_at(sources, frames[i]) == SIGN_WAKEUP)
			return i;
	return 0;
}
