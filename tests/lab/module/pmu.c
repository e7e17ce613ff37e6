// SPDX-License-Identifier: GPL-2.0
/* The operations that the perf core calls. */
#include <linux/module.h>
#include <linux/slab.h>

#include "ptsim.h"

static void sim_start(struct perf_event *event, int flags)
{
	struct tracer *t = this_cpu_ptr(&tracers);
	bool first = !event->hw.config;

	event->hw.state = PERF_HES_STOPPED;
	if (!output_open(t, event, first))
		return;
	event->hw.state = 0;
	event->hw.config = 1;
	if (first) /* the core's helper for this is not exported */
		event->attach_state |= PERF_ATTACH_ITRACE;
	perf_event_addr_filters_sync(event);
	t->ranges = *(struct ranges *)event->hw.addr_filters;
	if (!t->hooked) {
		t->urn.on_user_return = on_user_return;
		user_return_notifier_register(&t->urn);
		t->hooked = true;
	}
}

static void sim_stop(struct perf_event *event, int flags)
{
	struct tracer *t = this_cpu_ptr(&tracers);

	if (t->event == event) {
		noticed_kernel(t);
		output_close(t);
	}
	event->hw.state = PERF_HES_STOPPED;
	if (t->hooked && !t->event) {
		user_return_notifier_unregister(&t->urn);
		t->hooked = false;
	}
}

static int sim_add(struct perf_event *event, int flags)
{
	if (this_cpu_read(tracers.event))
		return -EBUSY;
	event->hw.state = PERF_HES_STOPPED;
	if (!(flags & PERF_EF_START))
		return 0;
	sim_start(event, 0);
	return event->hw.state ? -EINVAL : 0;
}

static void sim_read(struct perf_event *event)
{
}

static void sim_destroy(struct perf_event *event)
{
	kfree(event->hw.addr_filters);
	event->hw.addr_filters = NULL;
}

static int sim_event_init(struct perf_event *event)
{
	u64 c = event->attr.config;
	struct ranges *r;

	if (event->attr.type != sim_pmu.type)
		return -ENOENT;
	if (c & ~CFG_KNOWN || !(PSB_PERIODS >> CFG_PSB_PERIOD(c) & 1) ||
	    !(CYC_THRESHOLDS >> CFG_CYC_THRESH(c) & 1) || !(MTC_PERIODS >> CFG_MTC_PERIOD(c) & 1) ||
	    (c & (CFG_PT | CFG_BRANCH)) == CFG_BRANCH)
		return -EINVAL;
	if (!event->attr.exclude_kernel || event->attr.exclude_user)
		return -EOPNOTSUPP; /* do not pretend to trace the kernel */
	r = kzalloc(sizeof(*r), GFP_KERNEL);
	if (!r)
		return -ENOMEM;
	if (event->parent)
		*r = *(struct ranges *)event->parent->hw.addr_filters;
	event->hw.addr_filters = r;
	event->destroy = sim_destroy;
	return 0;
}

static void *sim_setup_aux(struct perf_event *event, void **pages, int nr, bool overwrite)
{
	struct ring *r = kzalloc(sizeof(*r), GFP_KERNEL);

	if (r)
		*r = (struct ring){ pages, (u64)nr << PAGE_SHIFT, overwrite };
	return r;
}

static void sim_free_aux(void *ring)
{
	kfree(ring);
}

static int sim_filters_validate(struct list_head *filters)
{
	struct perf_addr_filter *f;
	int n = 0;

	list_for_each_entry(f, filters, entry)
		if (++n > NR_RANGES || !f->size || f->action != PERF_ADDR_FILTER_ACTION_FILTER)
			return -EOPNOTSUPP;
	return 0;
}

static void sim_filters_sync(struct perf_event *event)
{
	struct ranges *r = event->hw.addr_filters;
	struct perf_addr_filter *f;

	r->nr = 0;
	list_for_each_entry(f, &perf_event_addr_filters(event)->list, entry) {
		struct perf_addr_filter_range *a = &event->addr_filter_ranges[r->nr];

		r->r[r->nr].start = a->start;
		r->r[r->nr++].size = a->start ? a->size : 0;
	}
}

struct pmu sim_pmu = {
	.module = THIS_MODULE,
	.capabilities = PERF_PMU_CAP_EXCLUSIVE | PERF_PMU_CAP_ITRACE,
	.task_ctx_nr = perf_sw_context,
	.attr_groups = sim_attribute_groups,
	.event_init = sim_event_init,
	.add = sim_add,
	.del = sim_stop,
	.start = sim_start,
	.stop = sim_stop,
	.read = sim_read,
	.setup_aux = sim_setup_aux,
	.free_aux = sim_free_aux,
	.nr_addr_filters = NR_RANGES,
	.addr_filters_validate = sim_filters_validate,
	.addr_filters_sync = sim_filters_sync,
};
