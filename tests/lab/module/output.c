// SPDX-License-Identifier: GPL-2.0
/*
 * Takes and returns AUX space, with the real driver's habits. The hardware writes to regions, which
 * are the ring's physically contiguous pieces, each as large as the watermark if memory allows. It
 * can stop and interrupt only where a region ends.
 */
#include <linux/mm.h>

#include "ptsim.h"

/* A CPU with a single region at a time interrupts within so many bytes of its end. */
#define PMI_MARGIN 512

struct region {
	u64 begin, end; /* offsets in the ring */
};

static struct region region_at(const struct ring *ring, u64 position)
{
	struct region region = { 0, 0 };

	while (region.end <= (position & (ring->size - 1))) {
		struct page *first = virt_to_page(ring->pages[region.end >> PAGE_SHIFT]);

		region.begin = region.end;
		region.end += PAGE_SIZE << (PagePrivate(first) ? page_private(first) : 0);
	}
	return region;
}

static u64 left_in_region(const struct ring *ring, u64 position)
{
	return region_at(ring, position).end - (position & (ring->size - 1));
}

/* How much the hardware writes until it next comes to the start of the region with that page. */
static u64 distance_to_region(const struct tracer *t, u64 page)
{
	u64 begin = region_at(t->ring, page << PAGE_SHIFT).begin;

	return ((begin - t->handle.head - 1) & (t->ring->size - 1)) + 1;
}

/*
 * Sets where a streaming ring stops and interrupts, or returns false if the free space ends within
 * the present region. Like the driver, this counts whole pages from the head's page. It can thus
 * come out a page short, put the stop behind the head, and let unread data be overwritten.
 */
static bool place_marks(struct tracer *t)
{
	const struct perf_output_handle *h = &t->handle;
	u64 left = left_in_region(t->ring, h->head);
	u64 stop_page = (h->head >> PAGE_SHIFT) + (h->size >> PAGE_SHIFT) +
			PAGE_ALIGNED(h->head + h->size + 1);

	if (h->size + 1 < left)
		return false;
	if (!profile.topa_multiple_entries) {
		t->room = left;
		t->pmi_at = left - min_t(u64, left, PMI_MARGIN / 2);
		return true;
	}
	t->room = distance_to_region(t, stop_page);
	t->pmi_at = distance_to_region(t, min_t(u64, stop_page - 1, h->wakeup >> PAGE_SHIFT));
	return true;
}

bool output_open(struct tracer *t, struct perf_event *event, bool psb)
{
	struct perf_output_handle *h = &t->handle;

	t->ring = perf_aux_output_begin(h, event);
	if (!t->ring)
		return false;
	t->room = t->pmi_at = ~0ULL;
	if (!t->ring->overwrite && !place_marks(t)) {
		perf_aux_output_flag(h, PERF_AUX_FLAG_TRUNCATED);
		perf_aux_output_end(h, 0);
		return false;
	}
	t->event = event;
	t->cfg = event->attr.config;
	t->used = 0;
	t->full = t->packet_en = false;
	t->where = IN_KERNEL;
	t->owes_psb = psb;
	t->paused = true;
	if (!is_paused(event))
		output_resume(t);
	return true;
}

/* Sets TraceEn. */
void output_resume(struct tracer *t)
{
	t->paused = t->have_last_ip = false;
	t->need_mode = true;
	t->asleep = is_idle_task(current);
	t->tnt = 1;
	t->ret_nr = 0;
	t->cr3 = 0;
	t->now = rdtsc();
	if (t->owes_psb || psb_on_start)
		put_psb(t, false);
	else
		put_clocks(t);
	t->owes_psb = false;
}

/* PAD packets: the hardware's as it flushes, and the driver's up to the end of a single region. */
static void pad(struct tracer *t)
{
	put(t, 0, -(t->handle.head + t->used) & 15);
	if (!profile.topa_multiple_entries && t->room - t->used <= PMI_MARGIN)
		put(t, 0, t->room - t->used);
}

/* Clears TraceEn. Like the driver's pause, this does not move the head. */
void output_pause(struct tracer *t)
{
	leave_user(t, true);
	pass_untraced_time(t);
	t->paused = true;
}

void output_close(struct tracer *t)
{
	struct perf_output_handle *h = &t->handle;

	output_pause(t);
	/* The driver clears the Stopped bit here, so a stop range holds only until now. */
	t->stopped = false;
	pad(t);
	t->event = NULL;
	if (t->ring->overwrite) {
		h->head = (h->head + t->used) & (t->ring->size - 1);
		t->used = t->ring->size;
	} else if (t->full) {
		perf_aux_output_flag(h, PERF_AUX_FLAG_TRUNCATED);
	}
	smp_wmb();
	perf_aux_output_end(h, t->used);
}

/* Stands in for the PMI at the watermark and at the end of the free space. */
void output_poll(struct tracer *t)
{
	struct perf_event *event = t->event;

	if (!t->full && t->used < t->pmi_at)
		return;
	output_close(t);
	if (!output_open(t, event, false))
		event->hw.state = PERF_HES_STOPPED;
}
