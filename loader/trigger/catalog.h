/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The specs of --trigger and --until, and the triggers that they have come to stand for. A trigger
 * is what has counts of its own: a function, a USDT probe, or a span. A glob gives one for each
 * match, unless it begins a span. BPF knows a trigger by its index. Nothing here logs.
 */
#pragma once

#include "loader/processes/function_search.h"
#include "loader/processes/usdt_notes.h"
#include "loader/trigger/options.h"

struct trigger_spec {
	struct function_spec typed;
	struct trigger_spec *begin; /* of the span that it begins or ends; NULL if there is none */
	char *until; /* if it begins a span: what ends that, as "a or b" */
	uint8_t trigger; /* the first that it has come to stand for, or NO_TRIGGER */
	bool is_found; /* some file has it, and has been probed */
	bool is_loaded; /* a target has such a file, and is not only expected to */
};

struct named_trigger {
	char *name; /* demangled */
	char *module; /* the file in which it was first found */
	const struct trigger_spec *spec;
	enum trigger_kind kind;
	bool is_probed;
	bool has_inlined_copies;
	uint64_t dismissed_hits; /* slow calls by BPF's count that were none */
};

struct catalog {
	ARRAY(struct trigger_spec) specs; /* in the order typed */
	ARRAY(struct named_trigger) triggers;
};

/* What a spec stands for in one file. One of the lists is empty. */
struct spec_matches {
	struct found_functions functions;
	struct usdt_sites sites;
};

void catalog_init(struct catalog *catalog, const struct trigger_options *options);
void catalog_clear(struct catalog *catalog);

static inline bool catalog_is_until(const struct trigger_spec *spec)
{
	return spec->begin && spec->begin != spec;
}

/* Finds nothing in a file that the spec does not mean. The matches last as long as the binary. */
struct spec_matches catalog_search(const struct trigger_spec *spec, struct binary *binary,
				   const char *path);
void spec_matches_free(struct spec_matches *matches);

/* How many functions or USDT probes those are. */
size_t spec_matches_count(const struct spec_matches *matches);

/*
 * The index of the trigger for a match with that name in the file at `path`. It is added if it is
 * new. Returns -E2BIG if there is no room.
 */
int catalog_add(struct catalog *catalog, struct trigger_spec *spec, const char *name,
		const char *path, struct failure *failure);

/*
 * The index of the trigger on calls whose function has `address`, the file's own; or NO_TRIGGER.
 * `*start` becomes the address of that clone or part.
 */
uint8_t catalog_trigger_at(const struct catalog *catalog, struct binary *binary, const char *path,
			   uint64_t address, uint64_t *start);

/* The trigger's name, with its module if another has the same. The caller frees it. */
char *catalog_label(const struct catalog *catalog, const struct named_trigger *trigger);
