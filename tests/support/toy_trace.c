// SPDX-License-Identifier: BSD-2-Clause
#include "tests/support/toy_trace.h"

struct toy *toy;

struct record_pt_config toy_trace_config(void)
{
	return tracing_config(&(struct tracing_settings){ .mtc = true });
}

void toy_trace_begin(struct record_pt_config config, const char *name)
{
	toy = toy_new((struct record_start){ .source = SOURCE_THREAD }, config);
	toy_enable(toy, toy_address(toy, name, TOY_CHOOSE));
}

void toy_trace_begin_on_cpus(struct record_pt_config config)
{
	toy = toy_new((struct record_start){ .source = SOURCE_CPU,
					     .system_wide = true,
					     .has_scheduling = true,
					     .cr3_mask = ~0xfffULL },
		      config);
	flow_rig_add_thread(&toy->rig, SECOND);
}

void toy_trace_switch(uint64_t ns, uint32_t from, uint32_t to)
{
	toy_wait(toy, ns);
	flow_rig_switch(&toy->rig, (uint32_t)(toy->cpu - toy->cpus), toy->cpu->tsc, from, to);
	toy_wait(toy, ns);
}

void toy_trace_run_briefly(const char *function, const char *leaf)
{
	toy_enable(toy, toy_address(toy, function, TOY_CHOOSE));
	toy_leaf(toy, leaf);
	toy_choose(toy, TOY_CHOOSE);
	toy_interrupt(toy);
}

int toy_trace_free(void **state)
{
	toy_free(toy);
	return 0;
}
