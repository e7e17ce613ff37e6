// SPDX-License-Identifier: BSD-2-Clause
#include "loader/pt/describe.h"

#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "common/perf_ring.h"
#include "common/text.h"
#include "loader/pt/config.h"
#include "loader/pt/refusal.h"

static char *list_features(const struct pmu *pmu)
{
	static const struct {
		enum pmu_field feature, values;
		const char *words;
	} features[] = {
		{ FIELD_MTC, FIELD_MTC_PERIOD, "MTC periods " },
		{ FIELD_CYC, FIELD_CYC_THRESH, "CYC thresholds " },
		{ FIELD_PSB_PERIOD, FIELD_PSB_PERIOD, "PSB periods " },
		{ FIELD_PTW, FIELD_COUNT, "PTWRITE" },
		{ FIELD_PWR_EVT, FIELD_COUNT, "power events" },
		{ FIELD_EVENT, FIELD_COUNT, "event trace" },
		{ FIELD_NOTNT, FIELD_COUNT, "TNT can be turned off" },
	};
	char text[512] = "";
	size_t length = 0;

	for (size_t i = 0; i < ARRAY_SIZE(features); i++)
		if (pmu->fields[features[i].feature].allowed > 1)
			length += (size_t)snprintf(
				text + length, sizeof(text) - length, "%s%s; ", features[i].words,
				features[i].values == FIELD_COUNT ?
					"" :
					pmu_allowed_values(pmu, features[i].values).text);
	return memory_printf("%s%u address range%s", text, pmu->address_ranges,
			     text_plural(pmu->address_ranges));
}

static char *try_event(const struct perf_event_attr *attr, bool cpu_wide)
{
	int fd = cpu_wide ? perf_open(attr, -1, sched_getcpu(), 0) : perf_open(attr, 0, -1, 0);

	if (fd < 0)
		return refusal_of_open(fd, attr, cpu_wide);
	close(fd);
	return NULL;
}

bool pmu_describe(struct pmu_description *description)
{
	const struct config_items defaults = { .user = true };
	struct perf_event_attr attr;
	struct trace_config config;
	struct pmu pmu;

	*description = (struct pmu_description){ 0 };
	if (pmu_read(PMU_FOLDER, &pmu) || config_choose(&defaults, &pmu, UINT64_MAX, &config))
		return false;
	attr = config_attributes(&config, &pmu);
	description->features = list_features(&pmu);
	description->default_config = config_text(&config);
	description->thread_refusal = try_event(&attr, false);
	description->cpu_refusal = try_event(&attr, true);
	return true;
}

void pmu_description_free(struct pmu_description *description)
{
	free(description->features);
	free(description->default_config);
	free(description->thread_refusal);
	free(description->cpu_refusal);
}
