// SPDX-License-Identifier: BSD-2-Clause
/* Stands in for loader/pt and loader/stepper, on an architecture that can have neither. */
#include "loader/pt/sources.h"

#include <errno.h>

#include "include/arch.h"
#include "loader/pt/aux_pause.h"
#include "loader/pt/describe.h"
#include "loader/stepper/source.h"

const char *pmu_absence(void)
{
	return "this is an " NATIVE_NAME " CPU";
}

const char *step_absence(void)
{
	return "it needs x86-64, and this is " NATIVE_NAME;
}

bool pmu_describe(struct pmu_description *description)
{
	*description = (struct pmu_description){ 0 };
	return false;
}

void pmu_description_free(struct pmu_description *description)
{
}

bool aux_pause_exists(void)
{
	return false;
}

/* A session asks the first two functions, and then calls none of these. */
static int refuse(const struct source_options *options, const struct source_host *host,
		  struct source **source)
{
	return -ENODEV;
}

source_constructor cpu_source_create __attribute__((alias("refuse")));
source_constructor thread_source_create __attribute__((alias("refuse")));
source_constructor step_source_create __attribute__((alias("refuse")));
