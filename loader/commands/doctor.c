// SPDX-License-Identifier: BSD-2-Clause
/* `doctor`: tries each kind of recording, and says how to fix what fails. */
#include <jansson.h>
#include <sys/utsname.h>

#include "common/arguments.h"
#include "common/kallsyms.h"
#include "common/text.h"
#include "loader/commands/commands.h"
#include "loader/commands/self_test.h"
#include "loader/commands/trial.h"
#include "loader/host/descriptors.h"
#include "loader/pt/describe.h"
#include "loader/sideband/options.h"
#include "loader/stepper/source.h"

#define KEY_JSON 0x100
#define KEY_SELF_TEST 0x101
#define NEEDS_NO_PT "samples, waits and triggers need neither PT nor stepping"
#define ALL_FEATURES (FEATURE_BIT(FEATURE_COUNT) - 1)

struct doctor_options {
	bool as_json, self_test;
	uint32_t modes; /* of the self-test */
};

static const struct failure needs_bpf = { "they come from BPF", "fix that first" };

/* Adds a row to `checks`. It says `finding` if `failure` is NULL, and else the cause and remedy. */
static void add_check(json_t *checks, const char *name, const char *title, const char *finding,
		      const struct failure *failure)
{
	char *detail = text_printable_copy(failure ? failure->cause : finding);
	char *remedy = failure ? text_printable_copy(failure->remedy) : NULL;

	json_array_append_new(checks, json_pack("{sssssbssss?}", "name", name, "title", title, "ok",
						!failure, "detail", detail, "remedy", remedy));
	free(detail);
	free(remedy);
}

/* Returns `failure`, filled in, if a command cannot be recorded with `options`; or else NULL. */
static const struct failure *why_not(const char *options, struct failure *failure)
{
	return trial_record(TRIAL_COMMAND, options, failure) ? failure : NULL;
}

/* Why a recording would lack `feature`; NULL if it would have it. */
static const struct failure *why_left_out(const struct programs *programs, enum feature feature)
{
	return programs ? programs_why_left_out(programs, feature) : NULL;
}

/* Loads every feature at once, to name those that this kernel refuses. NULL if that fails. */
static struct programs *check_features(json_t *checks)
{
	struct programs_options wanted = sideband_programs_options(&(struct sideband_options){
		.sampled_cpus = &(struct id_list){ 0 }, .depth = RECORD_MAX_FRAMES });
	struct programs *programs = NULL;
	struct failure failure;
	char *left_out = NULL;
	int error;

	wanted.settings.features = ALL_FEATURES & ~FEATURE_BIT(FEATURE_NESTED_PIDS);
	wanted.required = 0;
	descriptors_raise_limit();
	error = programs_load(&wanted, &programs, &failure);
	if (!error)
		left_out = programs_describe_left_out(programs);
	if (left_out)
		failure_set(&failure, 0, "the rest works, and a newer iptbpf may know this kernel",
			    "recording without %s", left_out);
	add_check(checks, "bpf_features", "BPF features", "the kernel allows all of them",
		  error || left_out ? &failure : NULL);
	free(left_out);
	return error ? NULL : programs;
}

/* Returns whether anything can be recorded with BPF. */
static bool check_sideband(json_t *checks)
{
	struct failure with_samples, without_samples;
	const struct failure *no_samples = why_not("--pt=off", &with_samples);
	const struct failure *no_sideband =
		no_samples ? why_not("--pt=off -F0", &without_samples) : NULL;
	struct programs *programs;

	add_check(checks, "bpf", "BPF sideband", "the programs load and attach", no_sideband);
	programs = no_sideband ? NULL : check_features(checks);
	add_check(checks, "cr3", "CR3 values", "physical addresses are known",
		  no_sideband ? &needs_bpf : why_left_out(programs, FEATURE_CR3S));
	if (no_sideband)
		no_samples = &needs_bpf;
	add_check(checks, "samples", "Stack samples", "CPU timers can be opened",
		  no_samples ? no_samples : why_left_out(programs, FEATURE_SAMPLES));
	programs_destroy(programs);
	return !no_sideband;
}

static void check_kernel_symbols(json_t *checks)
{
	static const struct failure hidden = {
		"the kernel hides its addresses",
		"run with sudo or CAP_SYSLOG, and keep kernel.kptr_restrict below 2",
	};
	struct kallsyms symbols = { 0 };

	add_check(checks, "kernel_symbols", "Kernel names", KALLSYMS_PATH " shows addresses",
		  kallsyms_read(KALLSYMS_PATH, &symbols) ? &hidden : NULL);
	kallsyms_free(&symbols);
}

/* The target has the C library, with its symbols, even if this program is stripped. */
static void check_triggers(json_t *checks, bool has_bpf)
{
	struct failure failure;

	add_check(checks, "triggers", "Triggers", "uprobes can be placed",
		  has_bpf ? why_not("--pt=off --trigger=getpgrp@libc --slower-than=1s", &failure) :
			    &needs_bpf);
}

static void check_pt(json_t *checks, bool has_bpf)
{
	const struct failure *no_process, *no_cpus = NULL;
	struct pmu_description pmu;
	struct failure failure;

	if (!pmu_describe(&pmu)) {
		failure_set(&failure, 0,
			    step_absence() ? NEEDS_NO_PT :
					     "--pt=step traces calls on any machine, slowly",
			    "%s", pmu_absence());
		add_check(checks, "pt", "Intel PT", NULL, &failure);
		return;
	}
	add_check(checks, "pt", "Intel PT", pmu.features, NULL);
	no_process = why_not("--pt=on", &failure);
	add_check(checks, "pt_process", "PT of a process", pmu.default_config, no_process);
	/*
	 * A trial would record other people's programs. Whole CPUs need their own kind of event,
	 * and otherwise the same BPF programs and buffers as a process.
	 */
	if (pmu.cpu_error)
		no_cpus = &pmu.cpu_failure;
	else if (!pmu.thread_error || !has_bpf)
		no_cpus = no_process;
	add_check(checks, "pt_system_wide", "PT of whole CPUs", pmu.default_config, no_cpus);
	pmu_description_free(&pmu);
}

/* Yama's scope 1 lets a user trace only descendants. */
static void check_stepping(json_t *checks)
{
	struct failure failure;
	bool attaches;

	if (step_absence()) {
		failure_set(&failure, 0, NEEDS_NO_PT, "%s", step_absence());
		add_check(checks, "step", "Stepping", NULL, &failure);
		return;
	}
	attaches = !trial_record(TRIAL_RUNNING_PROCESS, "--pt=step", &failure);
	add_check(checks, "step", "Stepping",
		  attaches ? "ptrace can attach" :
			     "ptrace can follow a new command, but -p needs sudo",
		  attaches ? NULL : why_not("--pt=step", &failure));
}

static json_t *find_all(void)
{
	json_t *checks = json_array();
	bool has_bpf = check_sideband(checks);
	struct utsname kernel;

	check_kernel_symbols(checks);
	check_triggers(checks, has_bpf);
	check_pt(checks, has_bpf);
	check_stepping(checks);
	uname(&kernel);
	return json_pack("{ssssso}", "version", IPTBPF_VERSION, "kernel", kernel.release, "checks",
			 checks);
}

static void print_findings(const json_t *findings)
{
	const json_t *checks = json_object_get(findings, "checks");

	printf("iptbpf %s on Linux %s\n\n", IPTBPF_VERSION,
	       json_string_value(json_object_get(findings, "kernel")));
	for (size_t i = 0; i < json_array_size(checks); i++) {
		const json_t *check = json_array_get(checks, i);
		const char *remedy = json_string_value(json_object_get(check, "remedy"));

		printf("%-4s %-17s %s\n", json_is_true(json_object_get(check, "ok")) ? "yes" : "no",
		       json_string_value(json_object_get(check, "title")),
		       json_string_value(json_object_get(check, "detail")));
		if (remedy)
			printf("%22s -> %s\n", "", remedy);
	}
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct doctor_options *options = state->input;

	switch (key) {
	case KEY_JSON:
		options->as_json = true;
		return 0;
	case KEY_SELF_TEST:
		options->self_test = true;
		return self_test_parse_modes(text, &options->modes);
	case ARGP_KEY_ARG:
		/* argp gives an option its optional value only after an equals sign. */
		if (options->self_test)
			return self_test_parse_modes(text, &options->modes);
		return argument_error("doctor takes no argument; leave out '%s'", text);
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

int command_doctor(int argc, char **argv)
{
	static const struct argp_option options[] = {
		{ "self-test", KEY_SELF_TEST, "MODES", OPTION_ARG_OPTIONAL,
		  "Trace a built-in workload in each mode, or in those named, and check its calls; exit with 1 if any is wrong",
		  0 },
		{ "json", KEY_JSON, NULL, 0, "Print the findings as JSON", 0 },
		{ 0 },
	};
	static const struct argp argp = {
		.options = options,
		.parser = parse_option,
		.doc = "Show what this machine can do for this user, and how to fix what it cannot.\v"
		       "Examples:\n"
		       "  sudo iptbpf doctor\n"
		       "  sudo iptbpf doctor --self-test\n"
		       "  sudo iptbpf doctor --self-test=pt_cpu,pt_filter --verbose\n"
		       "  iptbpf doctor --json",
	};
	struct doctor_options chosen = { 0 };
	json_t *findings;
	bool has_failed;

	if (arguments_parse(&argp, argc, argv, &chosen))
		return EXIT_USAGE;
	findings = chosen.self_test ? self_test_result(chosen.modes) : find_all();
	if (chosen.as_json) {
		json_dumpf(findings, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(4));
		putchar('\n');
	} else if (chosen.self_test) {
		self_test_print(findings);
	} else {
		print_findings(findings);
	}
	has_failed = json_is_false(json_object_get(findings, "ok"));
	json_decref(findings);
	return has_failed;
}
