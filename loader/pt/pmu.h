/* SPDX-License-Identifier: BSD-2-Clause */
/* The intel_pt PMU, as sysfs describes it. */
#pragma once

#include <stdint.h>

#define PMU_FOLDER "/sys/bus/event_source/devices/intel_pt"

/* The parts of perf_event_attr.config. */
enum pmu_field {
	FIELD_PT,
	FIELD_BRANCH,
	FIELD_TSC,
	FIELD_MTC,
	FIELD_MTC_PERIOD,
	FIELD_CYC,
	FIELD_CYC_THRESH,
	FIELD_PSB_PERIOD,
	FIELD_NORETCOMP,
	FIELD_PTW,
	FIELD_FUP_ON_PTW,
	FIELD_PWR_EVT,
	FIELD_EVENT,
	FIELD_NOTNT,
	FIELD_COUNT
};

struct pmu {
	uint32_t type;
	struct {
		uint8_t shift;
		uint16_t allowed; /* bit n is set if the CPU and the kernel accept value n */
	} fields[FIELD_COUNT];
	uint32_t address_ranges;
	uint32_t scattered_output; /* 0 if a circular buffer must be contiguous in memory */
	uint32_t art_numerator, art_denominator;
	uint32_t nominal_ratio;
};

/* Returns a negative errno, and logs nothing. */
int pmu_read(const char *folder, struct pmu *pmu);

/* As sysfs and perf spell it. */
const char *pmu_field_name(enum pmu_field field);

/* The values that a field accepts, such as "0, 3, 6, 9" or "0-5". */
struct value_list {
	char text[64];
};

struct value_list pmu_allowed_values(const struct pmu *pmu, enum pmu_field field);
