// SPDX-License-Identifier: BSD-2-Clause
/* Gives each match of a spec its trigger, and its probes: those of a function's calls, or marks. */
#include <errno.h>

#include "loader/trigger/internal.h"

static const struct convention *convention_of(const struct probe_job *job)
{
	const struct found_functions *functions = &job->matches->functions;

	if (!functions->count)
		return &convention_of_c;
	return convention_at(job->request.binary, functions->items[0].matches.items[0]->address);
}

static int check_function(const struct function_matches *matches, struct failure *failure)
{
	int error = 0;

	if (matches->left_out)
		return failure_set(failure, -E2BIG, "name one of them as nm shows it, or a caller",
				   "it has more than %d copies", FUNCTION_LOOKUP_MAX);
	for (size_t i = 0; !error && i < matches->count; i++)
		error = function_lookup_check(matches->items[i], failure);
	return error;
}

/* Says once what may make a function's counts or values differ from the source. */
static void describe_function(struct trigger *trigger, struct named_trigger *named,
			      struct binary *binary, const struct found_function *function)
{
	bool is_cloned = false;

	for (size_t i = 0; i < function->matches.count; i++)
		is_cloned |= strstr(function->matches.items[i]->name, ".isra.") ||
			     strstr(function->matches.items[i]->name, ".constprop.");
	if (is_cloned && trigger->options->capture.count)
		log_notice(
			"the compiler has made a clone of %s, which may take other arguments than the source shows; check what --capture gives, or name a caller",
			function->name);
	named->has_inlined_copies = binary_has_inlined_copy(binary, function->matches.items[0]);
}

static int probe_calls(struct trigger *trigger, const struct probe_job *job,
		       const struct found_function *function, struct failure *failure)
{
	int index = check_function(&function->matches, failure) ?:
			    catalog_add(&trigger->catalog, job->spec, function->name, job->path,
					failure);
	struct probe_request request = job->request;
	struct named_trigger *named;
	int error;

	if (index < 0)
		return index;
	request.id = (uint16_t)index;
	request.function = &function->matches;
	error = placement_probe(&trigger->placement, &request, failure);
	if (error)
		return error;
	if (job->callers)
		placement_probe_callers(&trigger->placement, &request, job->callers);
	named = &trigger->catalog.triggers.items[index];
	if (!named->is_probed)
		describe_function(trigger, named, request.binary, function);
	named->is_probed = true;
	trigger->was_running |= request.moment == AT_ATTACH;
	return 0;
}

/* One unfit function does not spoil a glob, from which nobody could leave it out. */
static int probe_functions(struct trigger *trigger, const struct probe_job *job,
			   struct failure *failure)
{
	bool has_any = false;
	int error = 0;

	array_for_each(function, &job->matches->functions) {
		error = probe_calls(trigger, job, function, failure);
		has_any |= !error;
		if (error && (error != -EOPNOTSUPP || !job->spec->typed.has_wildcards))
			return error;
		if (error && !job->spec->is_found)
			log_warning("%s is no trigger: %s; %s", function->name, failure->cause,
				    failure->remedy);
	}
	return has_any ? 0 : error;
}

static int find_purpose(struct trigger *trigger, const struct probe_job *job, const char *name,
			struct mark_purpose *purpose, struct failure *failure)
{
	int index = catalog_add(&trigger->catalog, job->spec, name, job->path, failure);

	if (index < 0)
		return index;
	if (catalog_is_until(job->spec))
		*purpose = (struct mark_purpose){ NO_TRIGGER, .ended_trigger = (uint8_t)index };
	else
		*purpose = (struct mark_purpose){ (uint8_t)index, NO_TRIGGER, job->spec->begin };
	return 0;
}

static int probe_marks(struct trigger *trigger, const struct probe_job *job,
		       struct failure *failure)
{
	const struct spec_matches *matches = job->matches;
	struct mark_purpose purpose = { 0 };
	struct probes probes = { 0 };
	int error = 0;

	array_for_each(site, &matches->sites) {
		error = error ?: find_purpose(trigger, job, site->name, &purpose, failure);
		error = error ?:
				marks_plan_site(&trigger->marks, &job->request, site, purpose,
						&probes, failure);
	}
	array_for_each(function, &matches->functions) {
		error = error ?: check_function(&function->matches, failure);
		error = error ?: find_purpose(trigger, job, function->name, &purpose, failure);
		error = error ?:
				marks_plan_function(&trigger->marks, &job->request,
						    &function->matches, purpose, &probes, failure);
	}
	error = error ?:
			placement_probe_marks(&trigger->placement, &job->request, &probes, failure);
	array_for_each(named, &trigger->catalog.triggers)
		named->is_probed |= !error && named->spec == job->spec;
	array_free(&probes);
	return error;
}

int trigger_probe(struct trigger *trigger, const struct probe_job *job, struct failure *failure)
{
	const struct convention *convention = convention_of(job);
	const struct convention *earlier = trigger->placement.convention;
	int error;

	/* BPF reads all triggers' functions by one convention. */
	if ((trigger->catalog.specs.count > 1 || trigger->options->has_several) &&
	    trigger->has_convention && convention != earlier)
		return failure_set(failure, -EINVAL, "record one kind at a time",
				   "%s's functions do not go together with other code",
				   (earlier == &convention_of_c ? convention : earlier)->name);
	if (binary_is_32_bit(job->request.binary))
		return failure_set(failure, -EOPNOTSUPP, "use --trigger-signal or SIGUSR2",
				   "it is 32-bit code");
	if (convention != &convention_of_c)
		placement_set_convention(&trigger->placement, convention);
	trigger->has_convention = true;
	error = job->spec->begin || job->matches->sites.count ?
			probe_marks(trigger, job, failure) :
			probe_functions(trigger, job, failure);
	job->spec->is_found |= !error;
	job->spec->is_loaded |= !error && !job->request.is_guess;
	return error;
}
