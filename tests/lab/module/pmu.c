// SPDX-License-Identifier: GPL-2.0
/* The operations that the perf core calls. */
#include <linux/module.h>
#include <linux/slab.h>

#include "ptsim.h"

static void sim_start(struct perf_event *event, int flags)
{
	struct tracer *t = this_cpu_ptr(&tracers);
	bool first = !event->hw.config;

	if (flags & PERF_EF_RESUME) {
		if (t->event == event)
			output_resume(t);
		return;
	}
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
		if (flags & PERF_EF_PAUSE)
			output_pause(t);
		else
			output_close(t);
	}
	if (flags & PERF_EF_PAUSE)
		return;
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

static bool is_valid(u64 c)
{
	if (c & ~CFG_KNOWN)
		return false;
	if (c & CFG_CYC_AND_PSB && !(profile.psb_periods >> CFG_PSB_PERIOD(c) &
				     profile.cycle_thresholds >> CFG_CYC_THRESH(c) & 1))
		return false;
	if (c & CFG_MTC_AND_PERIOD && !(profile.mtc_periods >> CFG_MTC_PERIOD(c) & 1))
		return false;
	return c & CFG_PT ? c & CFG_BRANCH || !profile.bdm106 : !(c & CFG_BRANCH);
}

static int sim_event_init(struct perf_event *event)
{
	struct ranges *r;

	if (event->attr.type != event->pmu->type)
		return -ENOENT;
	if (!is_valid(event->attr.config))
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

	list_for_each_entry(f, filters, entry) {
		if (!f->size || f->action == PERF_ADDR_FILTER_ACTION_START)
			return -EOPNOTSUPP;
		if (kernel_addresses_only && !f->path.dentry && f->offset < PAGE_OFFSET)
			return -EINVAL;
		if (++n > profile.num_address_ranges)
			return -EOPNOTSUPP;
	}
	return 0;
}

static void sim_filters_sync(struct perf_event *event)
{
	struct ranges *r = event->hw.addr_filters;
	struct perf_addr_filter *f;

	r->nr = 0;
	list_for_each_entry(f, &perf_event_addr_filters(event)->list, entry) {
		struct perf_addr_filter_range *a = &event->addr_filter_ranges[r->nr];

		r->r[r->nr].stop = f->action == PERF_ADDR_FILTER_ACTION_STOP;
		r->r[r->nr].start = a->start;
		r->r[r->nr++].size = f->path.dentry && !a->start ? 0 : a->size;
	}
}

static struct pmu sim_pmu = {
	.module = THIS_MODULE,
	.capabilities = PERF_PMU_CAP_EXCLUSIVE | PERF_PMU_CAP_ITRACE | PERF_PMU_CAP_AUX_PAUSE,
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
	.addr_filters_validate = sim_filters_validate,
	.addr_filters_sync = sim_filters_sync,
};

int sim_pmu_register(void)
{
	if (!profile.topa_multiple_entries)
		sim_pmu.capabilities |= PERF_PMU_CAP_AUX_NO_SG;
#ifdef PERF_PMU_CAP_AUX_PREFER_LARGE /* older kernels always do */
	else
		sim_pmu.capabilities |= PERF_PMU_CAP_AUX_PREFER_LARGE;
#endif
	sim_pmu.nr_addr_filters = profile.num_address_ranges;
	return perf_pmu_register(&sim_pmu, "intel_pt", -1);
}
