/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Decides where the trigger's calls are seen to end: at the function's `ret` instructions, which
 * see every return but are stepped, or at the callers' return sites, which are mostly emulated.
 *
 * Where the file shows all callers, the return sites serve from the start. Any other function
 * begins with its `ret`s, while BPF reports each new caller. Only if that proves dear do the return
 * sites take over, and from then on a new caller's first fast calls go untimed. A function that can
 * leave by a jump needs both. Nothing here logs.
 */
#pragma once

#include "loader/probes/plan.h"
#include "loader/probes/uprobes.h"

/* One function in one file. */
struct placed_function {
	struct stat file;
	struct function_plan plan; /* its `function` is not kept */
	struct probes hot_entries; /* emulated ones, beyond accesses that can wait for a page */
	bool has_rets;
};

/* The return sites that one process has in one file. */
struct caller_sites {
	uint32_t pid;
	struct stat file;
	int fd; /* open until they are probed */
	bool is_for_all;
	struct probes probes;
};

/* A zeroed one has no functions. */
struct exits {
	ARRAY(struct placed_function) functions;
	ARRAY(struct caller_sites) callers;
	bool has_unknown_callers; /* some function may be called from where its file does not show
				   */
	bool has_jumps; /* some function can return past its `ret`s, so return sites are needed */
	bool is_hot; /* the probes have proved dear */
	bool needs_rets; /* some return site cannot be probed, or costs more than a `ret` */
	bool are_missed; /* a call can have returned without reaching a probe */
};

/* Plans the function, unless that has been done. The result is valid until the next call. */
struct placed_function *exits_plan(struct exits *exits, int fd, struct binary *binary,
				   const struct function_matches *function, uint16_t id,
				   const struct plan_options *options);

/* Puts the function's probes into the process. Returns as uprobes_add, or -EOPNOTSUPP. */
int exits_probe_function(struct exits *exits, struct uprobes *uprobes,
			 struct placed_function *function, uint32_t pid, int fd);

/* Whether return sites beyond those of the plans are needed now, or may be later. */
bool exits_need_callers(const struct exits *exits);

/* Takes return sites, and probes them if that is needed by now. `fd` stays the caller's. */
void exits_add_callers(struct exits *exits, struct uprobes *uprobes, uint32_t pid, int fd,
		       const struct probes *probes, bool is_for_all);

/* The same for one to which a call is about to return, at `address` in the process. */
void exits_add_seen_site(struct exits *exits, struct uprobes *uprobes, uint32_t pid, int fd,
			 enum site_fitness fitness, struct probe *probe, uint64_t address);

/*
 * Call it when the probes cost too much. It moves them to cheaper places, by how often they were
 * hit so far, and returns whether it has.
 */
bool exits_make_cheaper(struct exits *exits, struct uprobes *uprobes);

void exits_forget_process(struct exits *exits, uint32_t pid);

void exits_clear(struct exits *exits);
