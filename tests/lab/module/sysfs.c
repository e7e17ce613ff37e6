// SPDX-License-Identifier: GPL-2.0
/* The real driver's files under /sys/bus/event_source/devices/intel_pt. */
#include <linux/device.h>

#include "ptsim.h"

static ssize_t text_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%s\n",
			  (char *)container_of(attr, struct dev_ext_attribute, attr)->var);
}
#define TEXT(n, s) \
	(&((struct dev_ext_attribute){ { { .name = n, .mode = 0444 }, text_show }, s }).attr.attr)

static struct attribute *format_attrs[] = {
	TEXT("pt", "config:0"),
	TEXT("cyc", "config:1"),
	TEXT("pwr_evt", "config:4"),
	TEXT("fup_on_ptw", "config:5"),
	TEXT("mtc", "config:9"),
	TEXT("tsc", "config:10"),
	TEXT("noretcomp", "config:11"),
	TEXT("ptw", "config:12"),
	TEXT("branch", "config:13"),
	TEXT("mtc_period", "config:14-17"),
	TEXT("cyc_thresh", "config:19-22"),
	TEXT("psb_period", "config:24-27"),
	TEXT("event", "config:31"),
	TEXT("notnt", "config:55"),
	NULL,
};

/* Hexadecimal, without 0x. */
static struct attribute *caps_attrs[] = {
	TEXT("max_subleaf", "1"),
	TEXT("cr3_filtering", "1"),
	TEXT("psb_cyc", "1"),
	TEXT("ip_filtering", "1"),
	TEXT("mtc", "1"),
	TEXT("ptwrite", "0"),
	TEXT("power_event_trace", "0"),
	TEXT("event_trace", "0"),
	TEXT("tnt_disable", "0"),
	TEXT("topa_output", "1"),
	TEXT("topa_multiple_entries", "1"),
	TEXT("single_range_output", "1"),
	TEXT("output_subsys", "0"),
	TEXT("payloads_lip", "0"),
	TEXT("num_address_ranges", "2"),
	TEXT("mtc_periods", "249"),
	TEXT("cycle_thresholds", "3fff"),
	TEXT("psb_periods", "3f"),
	NULL,
};

static ssize_t max_nonturbo_ratio_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%u\n", core_ratio);
}
static DEVICE_ATTR_RO(max_nonturbo_ratio);

static struct attribute *top_attrs[] = {
	&dev_attr_max_nonturbo_ratio.attr,
	TEXT("tsc_art_ratio", __stringify(TSC_PER_CTC) ":1"),
	NULL,
};
const struct attribute_group *sim_attribute_groups[] = {
	&(struct attribute_group){ .name = "format", .attrs = format_attrs },
	&(struct attribute_group){ .name = "caps", .attrs = caps_attrs },
	&(struct attribute_group){ .attrs = top_attrs },
	NULL,
};
