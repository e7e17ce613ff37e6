// SPDX-License-Identifier: BSD-2-Clause
/* A function that two specs match is one trigger, since its probes can name only one. */
#include "loader/trigger/catalog.h"

#include <errno.h>

#include "common/elf/names.h"

static void add_until(struct trigger_spec *begin, struct trigger_spec *until)
{
	char *earlier = begin->until;

	begin->begin = until->begin = begin;
	begin->until =
		memory_printf("%s%s%s", earlier ?: "", earlier ? " or " : "", until->typed.name);
	free(earlier);
}

void catalog_init(struct catalog *catalog, const struct trigger_options *options)
{
	struct failure failure;
	size_t begin = 0;

	for (size_t i = 0; i < options->spec_count; i++) {
		struct trigger_spec spec = { .trigger = NO_TRIGGER };

		function_spec_parse(options->specs[i].text, &spec.typed, &failure);
		array_push(&catalog->specs, spec);
	}
	/* An --until belongs to the --trigger before it, or else to the first. */
	while (begin < catalog->specs.count && options->specs[begin].is_until)
		begin++;
	for (size_t i = 0; i < catalog->specs.count; i++)
		if (options->specs[i].is_until)
			add_until(&catalog->specs.items[begin], &catalog->specs.items[i]);
		else
			begin = i;
}

void catalog_clear(struct catalog *catalog)
{
	array_for_each(spec, &catalog->specs) {
		function_spec_free(&spec->typed);
		free(spec->until);
	}
	array_for_each(trigger, &catalog->triggers) {
		free(trigger->name);
		free(trigger->module);
	}
	array_free(&catalog->specs);
	array_free(&catalog->triggers);
}

struct spec_matches catalog_search(const struct trigger_spec *spec, struct binary *binary,
				   const char *path)
{
	if (!function_spec_searches(&spec->typed, path))
		return (struct spec_matches){ 0 };
	if (spec->typed.kind == SPEC_USDT)
		return (struct spec_matches){ .sites = usdt_search(binary, spec->typed.pattern) };
	return (struct spec_matches){ .functions = function_search(binary, path, &spec->typed) };
}

void spec_matches_free(struct spec_matches *matches)
{
	found_functions_free(&matches->functions);
	usdt_sites_free(&matches->sites);
}

size_t spec_matches_count(const struct spec_matches *matches)
{
	size_t count = matches->functions.count;

	array_for_each(site, &matches->sites)
		count += site == matches->sites.items || strcmp(site[-1].name, site->name) != 0;
	return count;
}

static uint8_t find_trigger(const struct catalog *catalog, const struct trigger_spec *spec,
			    const char *name, const char *path)
{
	if (spec->begin)
		return spec->trigger;
	array_for_each(trigger, &catalog->triggers)
		if (!trigger->spec->begin && !strcmp(trigger->name, name) &&
		    !strcmp(trigger->module, basename(path)))
			return (uint8_t)(trigger - catalog->triggers.items);
	/* A plain name stays one trigger, in whatever files it turns up. */
	return spec->typed.has_wildcards ? NO_TRIGGER : spec->trigger;
}

static enum trigger_kind kind_of(const struct trigger_spec *spec)
{
	if (spec->begin)
		return TRIGGER_ON_SPANS;
	return spec->typed.kind == SPEC_USDT ? TRIGGER_ON_HITS : TRIGGER_ON_CALLS;
}

int catalog_add(struct catalog *catalog, struct trigger_spec *spec, const char *name,
		const char *path, struct failure *failure)
{
	struct trigger_spec *owner = spec->begin ?: spec;
	uint8_t index = find_trigger(catalog, owner, name, path);
	bool has_typed_name = spec->begin && (spec != owner || spec->typed.has_wildcards);

	if (index == NO_TRIGGER && catalog->triggers.count == MAX_TRIGGERS)
		return failure_set(failure, -E2BIG, "name fewer, or time them with --calls",
				   "there can be at most %d triggers", MAX_TRIGGERS);
	if (index == NO_TRIGGER) {
		index = (uint8_t)catalog->triggers.count;
		array_push(&catalog->triggers,
			   (struct named_trigger){
				   .name = memory_string(has_typed_name ? owner->typed.name : name),
				   .module = memory_string(basename(path)),
				   .spec = owner,
				   .kind = kind_of(owner) });
	}
	if (owner->trigger == NO_TRIGGER)
		owner->trigger = index;
	if (spec->trigger == NO_TRIGGER)
		spec->trigger = index;
	return index;
}

/* `name` is that of a symbol's whole function, or NULL for code that has no symbol. */
static bool is_function_of(const struct named_trigger *trigger, const char *path, const char *name,
			   uint64_t start)
{
	const struct function_spec *typed = &trigger->spec->typed;

	if (trigger->kind != TRIGGER_ON_CALLS || !function_spec_searches(typed, path))
		return false;
	if (typed->kind == SPEC_ADDRESS)
		return typed->address == start;
	return name && name_is_entry_of(name, trigger->name);
}

uint8_t catalog_trigger_at(const struct catalog *catalog, struct binary *binary, const char *path,
			   uint64_t address, uint64_t *start)
{
	const struct symbol *symbol = binary_symbol_at(binary, address);
	struct address_range range = { .begin = symbol ? symbol->address : 0 };
	uint8_t index = NO_TRIGGER;
	char *name;

	if (!symbol && !binary_nameless_range(binary, address, &range))
		return NO_TRIGGER;
	name = symbol ? function_whole_name(symbol->name) : NULL;
	*start = range.begin;
	array_for_each(trigger, &catalog->triggers)
		if (index == NO_TRIGGER && is_function_of(trigger, path, name, *start))
			index = (uint8_t)(trigger - catalog->triggers.items);
	free(name);
	return index;
}

char *catalog_label(const struct catalog *catalog, const struct named_trigger *trigger)
{
	array_for_each(other, &catalog->triggers)
		if (!strcmp(other->name, trigger->name) &&
		    strcmp(other->module, trigger->module) != 0)
			return memory_printf("%s@%s", trigger->name, trigger->module);
	return memory_string(trigger->name);
}
