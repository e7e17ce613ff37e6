// SPDX-License-Identifier: BSD-2-Clause
/* Throws are known by the names of the functions that they call. */
#include "loader/calls/throws.h"

#include "loader/probes/call_finder.h"

#define MAX_THROWS 1024

void throws_plan(struct timed_files *files, struct binary *binary, struct probes *probes)
{
	static const char *const names[] = { "longjmp",	      "_longjmp",	"siglongjmp",
					     "__longjmp_chk", "__cxa_throw",	"__cxa_rethrow",
					     "rust_panic",    "runtime.gopanic" };
	struct code_addresses sites = { 0 };
	struct probe probe;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const struct symbol *callee = call_finder_callee(binary, names[i]);

		if (callee)
			call_finder_add_sites(binary, callee->address, MAX_THROWS, &sites);
	}
	array_for_each(site, &sites)
		if (plan_mark(binary, *site - NATIVE_CALL_BYTES,
			      timed_files_role_id(files, binary, *site - 1, 0), &probe))
			array_push(probes, probe);
	array_free(&sites);
}
