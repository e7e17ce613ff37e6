/* SPDX-License-Identifier: GPL-2.0 */
/*
 * ptsim: a software "intel_pt" PMU for throw-away QEMU guests.
 *
 * Single-steps user mode and writes Intel PT packets into the perf AUX buffer. Like the hardware,
 * all tracing state is per CPU and knows nothing of tasks: the perf core decides when it runs.
 * Everything runs with interrupts off.
 */
#pragma once

#include <asm/tsc.h>
#include <linux/perf_event.h>
#include <linux/user-return-notifier.h>

#define CFG_PT BIT_ULL(0)
#define CFG_CYC BIT_ULL(1)
#define CFG_MTC BIT_ULL(9)
#define CFG_TSC BIT_ULL(10)
#define CFG_NORETCOMP BIT_ULL(11)
#define CFG_BRANCH BIT_ULL(13)
#define CFG_MTC_PERIOD(c) (((c) >> 14) & 15)
#define CFG_CYC_THRESH(c) (((c) >> 19) & 15)
#define CFG_PSB_PERIOD(c) (((c) >> 24) & 15)
#define CFG_CYC_AND_PSB (CFG_CYC | 15ULL << 19 | 15ULL << 24)
#define CFG_MTC_AND_PERIOD (CFG_MTC | 15ULL << 14)
#define CFG_KNOWN \
	(CFG_PT | CFG_TSC | CFG_NORETCOMP | CFG_BRANCH | CFG_CYC_AND_PSB | CFG_MTC_AND_PERIOD)
#define MAX_RANGES 2
#define TSC_PER_CTC 500 /* TMA's fast counter has 9 bits */
#define RET_DEPTH 64
#define MAX_DEFERRED_TIPS 8

#ifdef PERF_PMU_CAP_AUX_PAUSE
#define is_paused(event) ((event)->hw.aux_paused)
#else
#define is_paused(event) false
#define PERF_PMU_CAP_AUX_PAUSE 0
#define PERF_EF_PAUSE 0
#define PERF_EF_RESUME 0
#endif

/* The first bytes of packets, little-endian. */
enum {
	OP_PGD = 0x01,
	OP_TIP = 0x0d,
	OP_PGE = 0x11,
	OP_TSC = 0x19,
	OP_FUP = 0x1d,
	OP_MTC = 0x59,
	OP_CBR = 0x0302,
	OP_PSBEND = 0x2302,
	OP_PIP = 0x4302,
	OP_TMA = 0x7302,
	OP_TRACE_STOP = 0x8302,
	OP_LONG_TNT = 0xa302,
	OP_OVF = 0xf302,
	MODE_64_BIT = 0x0199,
	MODE_NO_TRANSACTION = 0x2099,
};
#define HALF_PSB 0x8202820282028202

/* What differs between CPUs. The numbers are the driver's caps of the same names. */
struct cpu_profile {
	u8 model; /* of family 6 */
	u32 max_subleaf, psb_cyc, ip_filtering, mtc, topa_multiple_entries, single_range_output;
	u32 num_address_ranges, mtc_periods, cycle_thresholds, psb_periods;
	bool bdm106; /* erratum: branches cannot be turned off */
	bool skl014; /* erratum: a direct jump or call out of a filter gives no address */
};

struct ring {
	void **pages;
	u64 size;
	bool overwrite;
};

struct ranges {
	int nr;
	struct {
		u64 start, size;
		bool stop;
	} r[MAX_RANGES];
};

enum kind {
	PLAIN,
	COND,
	JUMP,
	CALL,
	JUMP_IND,
	CALL_IND,
	RET,
	UNREADABLE
};

enum where {
	IN_KERNEL, /* for a reason the trace shows */
	IN_USER, /* or in an interrupt or fault we have not noticed yet */
	IN_STEP, /* in our own #DB, which the trace must not show */
};

struct tracer {
	struct perf_output_handle handle;
	struct user_return_notifier urn;
	struct perf_event *event; /* non-NULL while output is open */
	struct ring *ring;
	struct ranges ranges;
	u64 cfg;
	u64 used, room, pmi_at; /* bytes, relative to handle.head */
	bool full, hooked;
	bool stopped; /* by a stop range, until the output is closed */
	bool paused; /* the output is open, but nothing is written, not even the time */
	bool owes_psb; /* the event's first start was a paused one */

	enum where where;
	bool packet_en, need_mode;
	u64 ip; /* next user instruction */
	u64 last_ip, cr3;
	bool have_last_ip;
	u64 tnt; /* pending bits under a leading 1 */
	u64 deferred[MAX_DEFERRED_TIPS]; /* targets that wait for the pending bits */
	unsigned int deferred_nr;
	unsigned int overflow_left; /* instructions until an overflow resolves */
	u64 since_psb, now, cyc_tsc, mtc;
	bool asleep; /* the CPU is idle, and its clocks are off */
	u64 rets[RET_DEPTH];
	unsigned int ret_top, ret_nr;

	u64 conditionals, steps, strays, anomalies;
	u64 overflows, lost; /* and the instructions that ran during them */
};

/* main.c */
DECLARE_PER_CPU(struct tracer, tracers);
extern bool psb_on_start, pip, long_tnt, defer_tips, kernel_addresses_only;
extern unsigned int overflow_every, overflow_length, flip_every, drop_every;
extern unsigned int core_ratio; /* in units of 100 MHz */

/* profile.c */
extern struct cpu_profile profile;
int profile_choose(void);

/* packets.c */
void put(struct tracer *t, u64 value, int bytes);
void put_tnt(struct tracer *t, bool taken);
void flush_tnt(struct tracer *t);
void put_ip(struct tracer *t, u8 op, u64 ip);
void put_branch(struct tracer *t, u8 op, u64 ip);
void put_tip(struct tracer *t, u64 ip);
u64 user_cr3(void);
void put_pip(struct tracer *t);
void put_psb(struct tracer *t, bool with_ip);

/* timing.c */
void put_clocks(struct tracer *t);
void put_mtcs(struct tracer *t);
void put_time(struct tracer *t);
void pass_untraced_time(struct tracer *t);

/* instruction.c */
enum kind classify(u64 ip, u64 *next);

/* flow.c */
void resume_user(struct tracer *t);
void leave_user(struct tracer *t, bool async);
void retire(struct tracer *t, struct pt_regs *regs);

/* output.c */
bool output_open(struct tracer *t, struct perf_event *event, bool psb);
void output_pause(struct tracer *t);
void output_resume(struct tracer *t);
void output_close(struct tracer *t);
void output_poll(struct tracer *t);

/* hooks.c */
int hooks_register(void);
void hooks_unregister(void);
void on_user_return(struct user_return_notifier *urn);
void noticed_kernel(struct tracer *t);

/* pmu.c, sysfs.c */
int sim_pmu_register(void);
extern const struct attribute_group *sim_attribute_groups[];
