// SPDX-License-Identifier: GPL-2.0
/* Takes and returns AUX space, with the real driver's habits. */
#include "ptsim.h"

bool output_open(struct tracer *t, struct perf_event *event, bool psb)
{
	struct perf_output_handle *h = &t->handle;

	t->ring = perf_aux_output_begin(h, event);
	if (!t->ring)
		return false;
	t->room = t->pmi_at = ~0ULL;
	if (!t->ring->overwrite) {
		/* ToPA can stop and interrupt only where an output region ends. */
		u64 end = round_down(h->head + h->size + 1, PAGE_SIZE);

		if (end <= h->head) {
			perf_aux_output_flag(h, PERF_AUX_FLAG_TRUNCATED);
			perf_aux_output_end(h, 0);
			return false;
		}
		t->room = end - h->head;
		t->pmi_at = round_up(max(h->wakeup, h->head + 1), PAGE_SIZE) - h->head;
	}
	t->event = event;
	t->cfg = event->attr.config;
	t->used = 0;
	t->full = t->packet_en = t->have_last_ip = false;
	t->need_mode = true;
	t->where = IN_KERNEL;
	t->tnt = 1;
	t->ret_nr = 0;
	t->cr3 = 0;
	t->cyc_tsc = t->now = rdtsc();
	if (psb || psb_on_start) {
		put_psb(t);
	} else {
		put_tsc(t);
		put_cbr(t);
	}
	return true;
}

void output_close(struct tracer *t)
{
	struct perf_output_handle *h = &t->handle;

	leave_user(t, true);
	put(t, 0, -(h->head + t->used) & 15); /* PAD, as a flush of hardware buffers does */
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
