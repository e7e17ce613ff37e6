// SPDX-License-Identifier: BSD-2-Clause
/*
 * A streaming buffer is drained from its tail to the ring's head. If the ring fills first, the
 * hardware stops, and that overrun must become a gap. The kernel flags a PERF_RECORD_AUX as
 * truncated when it happens, but that record can be lost or never written, so the fill is checked
 * too.
 *
 * A circular buffer is read only in a dump. Until then it remembers its gaps with their positions.
 */
#include "loader/pt/buffer.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>
#include <x86intrin.h>

#include "common/clock.h"
#include "common/log.h"

/* How long a streaming buffer may publish nothing before it is flushed. */
#define QUIET_NS (400 * NS_PER_MS)
#define MAX_HELD_GAPS 4096

/* PERF_RECORD_AUX, with the time that config_attributes() asks for. */
struct aux_record {
	struct perf_event_header header;
	uint64_t offset, size, flags;
	uint64_t time_ns;
};

/* What one drain has found out. */
struct drain_result {
	struct buffer *buffer;
	uint64_t since_ns; /* the buffer's `last_record_ns` before this drain */
	bool overrun;
	uint64_t overrun_position, overrun_ns; /* of the earliest; the time is 0 if unknown */
	bool was_half_full; /* more than half, at some point */
	bool records_lost; /* the data ring was full, so an overrun may be unreported */
	uint64_t vmx_begin_ns, vmx_end_ns; /* when VMX kept PT off; 0 if it did not */
};

static void set_resuming(struct buffer *buffer, bool is_resuming)
{
	buffer->pause->is_resuming = is_resuming;
	buffer->host->want_resume(buffer->host->context, buffer->id, is_resuming);
}

void buffer_destroy(struct buffer *buffer)
{
	if (!buffer)
		return;
	if (buffer->pause)
		set_resuming(buffer, false);
	aux_pause_close(buffer->pause);
	array_for_each(fd, &buffer->event_fds)
		if (*fd != buffer->ring_fd)
			close(*fd);
	aux_ring_unmap(&buffer->ring);
	close(buffer->ring_fd);
	array_free(&buffer->event_fds);
	array_free(&buffer->gaps);
	free(buffer);
}

/* Enables or disables all events. The request reaches inherited events too, and cannot fail. */
static void control_events(const struct buffer *buffer, unsigned long request)
{
	array_for_each(fd, &buffer->event_fds)
		ioctl(*fd, request, 0);
}

void buffer_note_enabled(struct buffer *buffer)
{
	buffer->enabled = true;
	buffer->last_record_ns = buffer->last_progress_ns = clock_now_ns();
}

static struct held_gap *latest_gap(const struct buffer *buffer)
{
	return buffer->gaps.count ? &buffer->gaps.items[buffer->gaps.count - 1] : NULL;
}

/*
 * Ends a buffer's wait for its resume once that has come, or the buffer is disabled again. Until
 * then it asks anew, since the kernel skips an overflow that interrupts another.
 */
static void follow_pause(struct buffer *buffer)
{
	struct aux_pause *pause = buffer->pause;
	uint64_t end_ns = aux_pause_read(pause);

	if (!end_ns && !pause->is_resuming)
		return;
	if (!end_ns && !buffer->enabled)
		end_ns = pause->paused_ns = buffer->disabled_ns;
	if (end_ns && latest_gap(buffer))
		latest_gap(buffer)->end_ns = end_ns;
	set_resuming(buffer, !end_ns);
}

/* Since when the buffer has been paused, unless a gap already tells of that; or 0. */
static uint64_t unmarked_pause_ns(const struct buffer *buffer)
{
	const struct held_gap *gap = latest_gap(buffer);
	uint64_t paused_ns = buffer->pause ? buffer->pause->paused_ns : 0;

	return gap && gap->end_ns == paused_ns ? 0 : paused_ns;
}

void buffer_enable(struct buffer *buffer)
{
	if (buffer->enabled || buffer->retired)
		return;
	buffer_note_enabled(buffer);
	control_events(buffer, PERF_EVENT_IOC_ENABLE);
	if (buffer->pause && buffer->pause->paused_ns)
		set_resuming(buffer, true);
}

void buffer_disable(struct buffer *buffer)
{
	if (!buffer->enabled)
		return;
	buffer->enabled = false;
	buffer->disabled_ns = clock_now_ns();
	control_events(buffer, PERF_EVENT_IOC_DISABLE);
	buffer->disabled_head = aux_ring_head(&buffer->ring);
	buffer->disabled_tsc = __rdtsc();
	if (!buffer->pause)
		return;
	follow_pause(buffer);
	if (buffer->pause->paused_ns)
		buffer->disabled_ns = buffer->pause->paused_ns;
}

void buffer_put_stream_gap(const struct source_host *host, struct stream_id id,
			   enum gap_cause cause, uint64_t begin_ns, uint64_t end_ns)
{
	struct record record = {
		.kind = RECORD_GAP,
		.cpu = id.per_thread ? 0 : id.number,
		.tid = id.per_thread ? id.number : 0,
		.time_ns = begin_ns,
		.gap = { .id = id, .cause = cause, .end_ns = end_ns },
	};

	host->mark_gap(host->context, &record);
}

/*
 * Puts a streaming buffer's gap at once. A circular buffer holds it for the dump, and drops the
 * older half of its gaps when it has too many.
 */
static void add_gap(struct buffer *buffer, struct held_gap gap)
{
	if (!buffer->ring.circular) {
		buffer_put_stream_gap(buffer->host, buffer->id, gap.cause, gap.begin_ns,
				      gap.end_ns);
		return;
	}
	if (buffer->gaps.count == MAX_HELD_GAPS) {
		buffer->gaps.count /= 2;
		memcpy(buffer->gaps.items, buffer->gaps.items + buffer->gaps.count,
		       buffer->gaps.count * sizeof(gap));
	}
	array_push(&buffer->gaps, gap);
}

void buffer_mark_gap(struct buffer *buffer, enum gap_cause cause, uint64_t begin_ns,
		     uint64_t end_ns)
{
	add_gap(buffer, (struct held_gap){ cause, begin_ns, end_ns, buffer->disabled_head,
					   buffer->disabled_tsc });
}

void buffer_resume(struct buffer *buffer, enum gap_cause cause, uint64_t since_ns)
{
	if (buffer->enabled || buffer->retired)
		return;
	since_ns = MIN(since_ns, unmarked_pause_ns(buffer) ?: since_ns);
	buffer_enable(buffer);
	buffer_mark_gap(buffer, cause, since_ns, clock_now_ns());
}

static void write_range(const struct buffer *buffer, uint64_t position, uint64_t end)
{
	while (position < end) {
		uint64_t count = end - position;
		const uint8_t *bytes = aux_ring_bytes_at(&buffer->ring, position, &count);

		buffer->host->write(buffer->host->context, buffer->id, bytes, count);
		position += count;
	}
}

static void note_overrun(struct drain_result *result, uint64_t position, uint64_t time_ns)
{
	if (result->overrun && result->overrun_position <= position)
		return;
	result->overrun = true;
	result->overrun_position = position;
	result->overrun_ns = time_ns;
}

static void take_perf_record(void *context, const struct perf_event_header *header)
{
	const struct aux_record *record = (const void *)header;
	struct drain_result *result = context;

	if (header->type == PERF_RECORD_LOST)
		result->records_lost = true;
	if (header->type != PERF_RECORD_AUX || header->size < sizeof(*record))
		return;
	if (record->flags & PERF_AUX_FLAG_TRUNCATED)
		note_overrun(result, record->offset + record->size, record->time_ns);
	/* The driver sets this flag when it could not trace because VMX was on. */
	if (record->flags & PERF_AUX_FLAG_PARTIAL) {
		if (!result->vmx_end_ns)
			result->vmx_begin_ns = result->buffer->last_record_ns;
		result->vmx_end_ns = record->time_ns;
	}
	if (record->size)
		result->buffer->last_record_ns = record->time_ns;
}

static void read_records(struct buffer *buffer, struct drain_result *result)
{
	struct perf_ring *records = &buffer->ring.records;
	size_t count = perf_ring_drain(records, take_perf_record, result);

	/*
	 * The kernel reports lost records only with the next record, which may never come. So a
	 * data ring that was all but full counts as a loss.
	 */
	if ((count + 2) * sizeof(struct aux_record) >= records->data_bytes)
		result->records_lost = true;
}

void buffer_warn_of_vmx(struct buffer *buffer)
{
	if (!buffer->has_met_vmx || buffer->warned_of_vmx)
		return;
	log_warning(
		"the trace of %s %u has holes, because this CPU cannot trace while VMX is on; stop the virtual machines, or unload kvm_intel",
		buffer->id.per_thread ? "thread" : "CPU", buffer->id.number);
	buffer->warned_of_vmx = true;
}

static void mark_vmx_gap(struct buffer *buffer, const struct drain_result *result)
{
	buffer->has_met_vmx = true;
	add_gap(buffer, (struct held_gap){ GAP_VMX, result->vmx_begin_ns, result->vmx_end_ns,
					   aux_ring_head(&buffer->ring), __rdtsc() });
}

/*
 * Whether the hardware has overwritten the data at the tail. The driver marks the place to stop by
 * whole regions, and if it restarts in the last free one, that mark is met only after another lap.
 */
static bool is_lapped(const struct buffer *buffer)
{
	return aux_ring_head(&buffer->ring) - buffer->tail > buffer->ring.size;
}

/*
 * Writes and releases data towards `head`, and then looks for an overrun that left no record. The
 * head is read again for that, since the ring may have filled during the write. It takes a quarter
 * of the ring at most, so that after a delay the hardware gets room before all has been written.
 */
static void write_new_data(struct buffer *buffer, uint64_t head, struct drain_result *result)
{
	uint64_t old_tail = buffer->tail, size = buffer->ring.size, fill;

	if (head != old_tail && !is_lapped(buffer)) {
		buffer->tail = MIN(head, old_tail + size / 4);
		write_range(buffer, old_tail, buffer->tail);
		aux_ring_release(&buffer->ring, buffer->tail);
		buffer->last_progress_ns = clock_now_ns();
	}
	fill = aux_ring_head(&buffer->ring) - old_tail;
	result->was_half_full |= fill > size / 2;
	/*
	 * An event that starts and finds no room at all is turned off without a record. And if
	 * records were lost while the ring was over half full, one of them may have told of an
	 * overrun.
	 */
	if (fill >= size - 1)
		note_overrun(result, old_tail + MIN(fill, size), 0);
	else if (result->records_lost && (result->was_half_full || buffer->was_half_full))
		note_overrun(result, head, 0);
}

/*
 * After an overrun the events may be disabled, stalled or tracing again, depending on the kernel
 * and the CPU. Turning them off and on covers all three. What they wrote meanwhile goes into the
 * gap, so that there is one hole and not two.
 */
static void recover_from_overrun(struct buffer *buffer, struct drain_result *result)
{
	bool was_enabled = buffer->enabled;
	uint64_t begin_ns;

	buffer_disable(buffer);
	read_records(buffer, result);
	begin_ns = result->overrun_ns ? result->overrun_ns : buffer->last_record_ns;
	if (is_lapped(buffer))
		begin_ns = result->since_ns;
	else
		write_range(buffer, buffer->tail, result->overrun_position);
	buffer->tail = aux_ring_head(&buffer->ring);
	buffer->was_half_full = false;
	aux_ring_release(&buffer->ring, buffer->tail);
	if (was_enabled)
		buffer_enable(buffer);
	buffer_mark_gap(buffer, GAP_OVERRUN, begin_ns, clock_now_ns());
}

void buffer_drain(struct buffer *buffer)
{
	/*
	 * The kernel writes a record before it publishes the head that the record tells of. Reading
	 * the head first therefore shows every overrun that lies before it.
	 */
	uint64_t head = aux_ring_head(&buffer->ring);
	struct drain_result result = { .buffer = buffer, .since_ns = buffer->last_record_ns };

	read_records(buffer, &result);
	if (buffer->pause)
		follow_pause(buffer);
	if (!buffer->ring.circular && !result.overrun)
		do
			write_new_data(buffer, head, &result);
		while (buffer->tail != head && !result.overrun);
	buffer->was_half_full = result.was_half_full;
	if (!buffer->ring.circular && result.overrun)
		recover_from_overrun(buffer, &result);
	if (result.vmx_end_ns)
		mark_vmx_gap(buffer, &result);
}

void buffer_flush_if_quiet(struct buffer *buffer, uint64_t now_ns)
{
	uint64_t period = 1;

	if (!buffer->enabled || buffer->ring.circular ||
	    now_ns < buffer->last_progress_ns + QUIET_NS)
		return;
	buffer->last_progress_ns = now_ns;
	/*
	 * The kernel publishes the head when an event stops. Setting the period stops and starts
	 * the event within one interrupt on its CPU, whereas between a DISABLE and an ENABLE that
	 * CPU would run on untraced.
	 */
	ioctl(buffer->ring_fd, PERF_EVENT_IOC_PERIOD, &period);
}

void buffer_dump(const struct buffer *buffer, const struct buffer_clock *clock)
{
	const struct aux_ring *ring = &buffer->ring;
	struct aux_extent extent = aux_ring_extent(ring);
	struct buffer_times times = buffer_times_measure(ring, extent, clock);
	uint64_t position = extent.begin;
	struct record record = { .kind = RECORD_STREAM, .time_ns = clock->now.time_ns };

	record.stream = (struct record_stream){
		.id = buffer->id,
		.bytes = extent.end - extent.begin,
		.buffer_bytes = ring->size,
		.begin_ns = times.begin_ns,
		.end_ns = times.end_ns,
		.wrapped = extent.end - extent.begin == ring->size,
	};
	array_for_each(gap, &buffer->gaps) {
		/* The latest position in the extent that has the offset of the gap's head. */
		uint64_t gap_position = extent.end - ((extent.end - gap->head) & (ring->size - 1));

		/* An offset cannot show whether the gap has been overwritten, but its TSC can. */
		if (record.stream.wrapped && (!times.begin_tsc || gap->tsc < times.begin_tsc))
			continue;
		write_range(buffer, position, gap_position);
		position = MAX(position, gap_position);
		buffer_put_stream_gap(buffer->host, buffer->id, gap->cause, gap->begin_ns,
				      gap->end_ns);
	}
	write_range(buffer, position, extent.end);
	record_sink_put(&buffer->host->records, &record);
}

struct buffer_state buffer_state(const struct buffer *buffer)
{
	struct aux_extent extent =
		buffer->ring.circular ?
			aux_ring_extent(&buffer->ring) :
			(struct aux_extent){ buffer->tail, aux_ring_head(&buffer->ring) };

	return (struct buffer_state){ buffer->id, buffer->ring.size, extent.end - extent.begin,
				      unmarked_pause_ns(buffer) };
}
