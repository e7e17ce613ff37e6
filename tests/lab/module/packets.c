// SPDX-License-Identifier: GPL-2.0
/* Encodes packets into the open AUX buffer. */
#include "ptsim.h"

void put(struct tracer *t, u64 value, int bytes)
{
	for (; bytes; bytes--, value >>= 8) {
		u64 at = (t->handle.head + t->used) & (t->ring->size - 1);

		if (t->used == t->room) { /* may cut a packet in two */
			t->full = true;
			return;
		}
		((u8 *)t->ring->pages[at >> PAGE_SHIFT])[at & ~PAGE_MASK] = value;
		t->used++;
		t->since_psb++;
	}
}

void put_tsc(struct tracer *t)
{
	u64 ctc = t->now / TSC_PER_CTC;

	if (!(t->cfg & CFG_TSC))
		return;
	put(t, OP_TSC | t->now << 8, 8);
	t->cyc_tsc = t->now;
	if (t->cfg & CFG_MTC) {
		put(t, OP_TMA | (ctc & 0xffff) << 16 | (t->now % TSC_PER_CTC) << 40, 7);
		t->mtc = ctc >> CFG_MTC_PERIOD(t->cfg);
	}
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

/* Timing packets that go in front of a control flow packet. */
void put_time(struct tracer *t)
{
	if (t->cfg & CFG_MTC) {
		unsigned int shift = CFG_MTC_PERIOD(t->cfg);
		u64 mtc = t->now / TSC_PER_CTC >> shift;

		if (mtc - t->mtc > 200) { /* the 8-bit payload would wrap */
			put_cyc(t, t->now);
			put_tsc(t);
		} else if (mtc != t->mtc) {
			put_cyc(t, (mtc << shift) * TSC_PER_CTC);
			put(t, OP_MTC | (mtc & 255) << 8, 2);
		}
		t->mtc = mtc;
	}
	put_cyc(t, t->now);
}

void flush_tnt(struct tracer *t)
{
	if (t->tnt > 1)
		put(t, t->tnt << 1, 1);
	t->tnt = 1;
}

void put_tnt(struct tracer *t, bool taken)
{
	if (t->tnt == 1) /* a TNT packet has the time of its first branch */
		put_time(t);
	t->tnt = t->tnt << 1 | taken;
	if (t->tnt & 0x40)
		flush_tnt(t);
}

void put_ip(struct tracer *t, u8 op, u64 ip)
{
	u64 diff = t->have_last_ip ? ip ^ t->last_ip : ~0ULL;
	int form = diff >> 32 ? 3 : diff >> 16 ? 2 : 1;

	put(t, op | form << 5, 1);
	put(t, ip, 2 * form);
	t->last_ip = ip;
	t->have_last_ip = true;
}

void put_branch(struct tracer *t, u8 op, u64 ip)
{
	flush_tnt(t);
	put_time(t);
	put_ip(t, op, ip);
}

void put_cbr(struct tracer *t)
{
	put(t, OP_CBR | core_ratio << 16, 4);
}

/* With page-table isolation, user mode runs on the second page of a pair. */
u64 user_cr3(void)
{
	return (__read_cr3() & CR3_ADDR_MASK) | (boot_cpu_has(X86_FEATURE_PTI) ? PAGE_SIZE : 0);
}

void put_pip(struct tracer *t)
{
	t->cr3 = user_cr3();
	put(t, OP_PIP | (t->cr3 >> 5 << 1) << 16, 8);
}

void put_psb(struct tracer *t)
{
	flush_tnt(t);
	t->since_psb = 0;
	t->have_last_ip = false;
	t->ret_nr = 0;
	put(t, HALF_PSB, 8);
	put(t, HALF_PSB, 8);
	put_tsc(t);
	put_cbr(t);
	if (t->packet_en) {
		if (pip)
			put_pip(t);
		put(t, MODE_NO_TRANSACTION, 2);
		put(t, MODE_64_BIT, 2);
		put_ip(t, OP_FUP, t->ip);
	} else {
		t->need_mode = true;
	}
	put(t, OP_PSBEND, 2);
}
