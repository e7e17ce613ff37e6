/* SPDX-License-Identifier: BSD-2-Clause */
/* The intel_pt PMU in words, for `doctor`. */
#pragma once

#include <stdbool.h>

struct pmu_description {
	char *features; /* such as "MTC periods 0, 3, 6, 9; 2 address ranges; PTWRITE" */
	char *default_config; /* as perf would take it */
	/* "CAUSE; REMEDY" if an event cannot be opened now, or else NULL. */
	char *thread_refusal, *cpu_refusal;
};

/* False if there is no PMU; source_hardware_absence then says why. */
bool pmu_describe(struct pmu_description *description);
void pmu_description_free(struct pmu_description *description);
