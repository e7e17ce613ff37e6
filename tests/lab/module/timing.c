// SPDX-License-Identifier: GPL-2.0
/*
 * Writes the packets that tell the time, which is t->now. As on hardware, a TSC packet comes only
 * in a PSB header, when tracing is turned on, and when the CPU wakes. MTC flows in between, whether
 * code is traced or not.
 *
 * An emulated CPU is thousands of times slower than its clocks, and all of its MTC packets would
 * drown the branches. So the model leaves most out, as the manual allows, but never so many in a
 * row that their 8-bit counter wraps.
 */
#include "ptsim.h"

#define MOST_MTC_PERIODS_APART 200
/* How many of the latest MTC packets are written whenever the model looks at untraced code. */
#define UNTRACED_MTCS 16

/* Sets the decoder's clocks afresh. */
void put_clocks(struct tracer *t)
{
	u64 ctc = t->now / TSC_PER_CTC;

	t->cyc_tsc = t->now;
	t->mtc = ctc >> CFG_MTC_PERIOD(t->cfg);
	if (t->cfg & CFG_TSC)
		put(t, OP_TSC | t->now << 8, 8);
	if (t->cfg & CFG_TSC && t->cfg & CFG_MTC)
		put(t, OP_TMA | (ctc & 0xffff) << 16 | (t->now % TSC_PER_CTC) << 40, 7);
	put(t, OP_CBR | core_ratio << 16, 4);
}

static void put_cyc(struct tracer *t, u64 upto)
{
	u64 n = upto - t->cyc_tsc; /* one core cycle per TSC tick */
	unsigned int thresh = CFG_CYC_THRESH(t->cfg);

	if (!(t->cfg & CFG_CYC) || (s64)n <= 0 || (thresh && n < 1ULL << (thresh - 1)))
		return;
	t->cyc_tsc = upto;
	put(t, 3 | (n > 31) << 2 | (n & 31) << 3, 1);
	for (n >>= 5; n; n >>= 7)
		put(t, (n > 127) | (n & 127) << 1, 1);
}

/* The MTC packets that are due. */
void put_mtcs(struct tracer *t)
{
	unsigned int shift = CFG_MTC_PERIOD(t->cfg), latest = t->packet_en ? 1 : UNTRACED_MTCS;
	u64 last = t->now / TSC_PER_CTC >> shift;

	while (t->cfg & CFG_MTC && t->mtc < last) {
		t->mtc += clamp_t(s64, last - t->mtc - latest + 1, 1, MOST_MTC_PERIODS_APART);
		put_cyc(t, (t->mtc << shift) * TSC_PER_CTC);
		put(t, OP_MTC | (t->mtc & 255) << 8, 2);
	}
}

/* Timing packets that go in front of a control flow packet. */
void put_time(struct tracer *t)
{
	put_mtcs(t);
	put_cyc(t, t->now);
}

/* Brings the trace up to the present, if the CPU is in the kernel or outside the filters. */
void pass_untraced_time(struct tracer *t)
{
	if (t->packet_en || t->paused)
		return;
	t->now = rdtsc();
	if (t->asleep)
		put_clocks(t);
	t->asleep = false;
	put_mtcs(t);
}
