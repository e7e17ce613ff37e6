// SPDX-License-Identifier: BSD-2-Clause
/* Derives the decoder's settings from what the input says of its CPU and its PT configuration. */
#include "decode/flow/config.h"

#include "decode/flow/code/block_graph.h"
#include "decode/flow/guest_time.h"

/* Fields of IA32_RTIT_CTL, which `record_pt_config.config` mirrors. */
#define CONFIG_CYC (1ULL << 1)
#define CONFIG_MTC (1ULL << 9)
#define CONFIG_NO_TNT (1ULL << 55)
#define CONFIG_CYC_THRESHOLD(recorded) ((recorded) >> 19 & 15)

static void choose_errata(struct flow_config *config)
{
	const struct record_pt_config *recorded = &config->trace->pt_config;

	/* Without a family, no processor wrote the trace, or nobody said which one did. */
	if (recorded->family && config->trace->start.source != SOURCE_STEP)
		config->is_cpu_unknown =
			!errata_of_model(recorded->family, recorded->model, &config->errata);
}

static void choose_timing(struct flow_config *config)
{
	const struct record_pt_config *recorded = &config->trace->pt_config;

	config->mtc_period = recorded->mtc_period & 15;
	config->nominal_ratio = (uint8_t)recorded->nominal_ratio;
	if (recorded->art_denominator)
		config->ticks_per_crystal =
			((uint64_t)recorded->art_numerator << TICK_FRACTION_BITS) /
			recorded->art_denominator;

	/* The time trails by at most one MTC period or, without MTC, by the CYC threshold. */
	if (recorded->config & CONFIG_MTC && config->ticks_per_crystal)
		config->max_lag_ticks = ((config->ticks_per_crystal >> TICK_FRACTION_BITS) + 1)
					<< config->mtc_period;
	else if (recorded->config & CONFIG_CYC && config->nominal_ratio)
		config->max_lag_ticks = 1ULL << CONFIG_CYC_THRESHOLD(recorded->config);
}

/* A trigger is made of uprobes. Another tracer's show only by the pages that they map. */
static void find_uprobes(struct flow_config *config)
{
	const struct trace *trace = config->trace;

	config->has_uprobes = trace->calls.name;
	array_for_each(mark, &trace->marks)
		config->has_uprobes |= mark->kind == RECORD_TRIGGER;
	array_for_each(image, &trace->images) {
		config->has_trampoline |= code_is_trampoline(*image);
		config->has_uprobes |= (*image)->is_uprobe_slots || config->has_trampoline;
	}
}

void flow_config_init(struct flow_config *config, const struct trace *trace,
		      const struct flow_options *options)
{
	*config = (struct flow_config){ .trace = trace, .options = *options };
	/* The user names the code of a raw trace. Other inputs describe only the host's. */
	config->decodes_guests = trace->input == INPUT_RAW;
	config->lacks_tnt = trace->pt_config.config & CONFIG_NO_TNT;
	find_uprobes(config);
	config->has_plain_runs =
		!config->has_uprobes && !trace->pt_config.kernel && !trace->jit_replacements.count;
	config->guest_time = guest_time_new(trace);
	choose_errata(config);
	choose_timing(config);
	/* A whole debug log needs every run walked by instructions, and so it needs no graphs. */
	if (options->engine == FLOW_ENGINE_AUTO &&
	    (!options->log_file || options->log_on_error_bytes))
		config->graphs = block_graphs_new(trace, options->detail != FLOW_COUNTS);
}

void flow_config_free(struct flow_config *config)
{
	block_graphs_free(config->graphs);
	guest_time_free(config->guest_time);
}
