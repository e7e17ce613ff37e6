// SPDX-License-Identifier: BSD-2-Clause
/* Says what would give names, or source lines, to a profile that mostly lacks them. */
#include <fnmatch.h>
#include <glob.h>
#include <unistd.h>

#include "common/jit/compilers.h"
#include "decode/views/report/profile.h"

#define DPKG_FOLDER "/var/lib/dpkg/info/"
#define RPM_FOLDER "/var/lib/rpm"
#define JIT_SHARE_DIVISOR 20

/* Debian lists some files of /usr/lib and /usr/bin under /lib and /bin. */
static bool lists_file(const char *list_path, const char *path)
{
	const char *unmerged =
		strncmp(path, "/usr/", strlen("/usr/")) ? path : path + strlen("/usr");
	FILE *list = fopen(list_path, "re");
	bool found = false;
	size_t capacity = 0;
	char *line = NULL;

	while (list && !found && getline(&line, &capacity, list) > 0) {
		line[strcspn(line, "\n")] = '\0';
		found = !strcmp(line, path) || !strcmp(line, unmerged);
	}
	if (list)
		fclose(list);
	free(line);
	return found;
}

/* The Debian package that has this file here, or NULL. Its list is NAME[:ARCHITECTURE].list. */
static char *find_debian_package(const char *path)
{
	char *package = NULL;
	glob_t lists;

	/* Reading all lists takes as long as decoding a megabyte, so it needs some chance of a
	 * match. */
	if (fnmatch("/@(usr|lib*|bin|sbin|opt)/*", path, FNM_EXTMATCH) != 0 ||
	    glob(DPKG_FOLDER "*.list", GLOB_NOSORT, NULL, &lists))
		return NULL;
	for (size_t i = 0; i < lists.gl_pathc && !package; i++) {
		if (!lists_file(lists.gl_pathv[i], path))
			continue;
		package = memory_string(lists.gl_pathv[i] + strlen(DPKG_FOLDER));
		*(strchr(package, ':') ?: strrchr(package, '.')) = '\0';
	}
	globfree(&lists);
	return package;
}

/* Debian's debug packages are NAME-dbgsym, but for the C library's and Python's. */
static char *advise_debian(const char *package)
{
	const char *python = strstr(package, "python3.");

	if (!strcmp(package, "libc6"))
		return memory_string("install libc6-dbg");
	if (python)
		return memory_printf("install %.*s-dbg", (int)strcspn(python, "-"), python);
	return memory_printf("install %s-dbgsym, or set DEBUGINFOD_URLS", package);
}

static char *advise_for_file(const struct image *image, bool wants_lines)
{
	char *package = find_debian_package(image->path), *advice;

	if (package)
		advice = advise_debian(package);
	else if (!access(RPM_FOLDER, F_OK) && !strncmp(image->path, "/usr/", strlen("/usr/")))
		advice = memory_string(
			"run 'dnf debuginfo-install' for the package that 'rpm -qf' names, or set DEBUGINFOD_URLS");
	else
		advice = memory_printf("%s, or give the folder of its debug file with --symfs",
				       wants_lines ? "build it with -g" : "do not strip it");
	free(package);
	return advice;
}

/* A function_set's images have no `binary`, so this goes by the path. */
static bool is_binary(const struct image *image)
{
	return image->path[0] == '/' && !jit_compiler_may_own(NULL, image->path) &&
	       fnmatch("perf-*.map", image->name, 0) != 0;
}

/* Whether the image, which may be NULL, stands for JIT code without names. */
static bool is_jit_code(const struct image *image)
{
	return image && !image->is_kernel &&
	       (image->advice || jit_compiler_may_own(NULL, image->path));
}

/* `image` is that of a function, and so may be NULL. */
static char *advise(const struct profile *profile, const struct image *image, bool wants_lines)
{
	if (profile->event && (!image || image->is_kernel))
		return memory_string(
			"run perf record as root and without -N, and copy the ~/.debug that it fills");
	if (!image || image->is_kernel)
		return memory_string("record as root, with kernel.kptr_restrict below 2");
	if (is_jit_code(image))
		return image->advice ? memory_string(image->advice) : jit_compiler_advice(NULL, 0);
	if (image->is_missing)
		return memory_string("that file was not found, so give its folder with --symfs");
	return advise_for_file(image, wants_lines);
}

/* Nothing can name "[unknown]" or the vDSO's own functions, nor give lines to other than ELF. */
static bool is_lacking(const struct function *function, bool wants_lines)
{
	const struct image *image = function->image;

	if (image && (!strcmp(image->name, "[vdso]") || !strcmp(image->name, "[uprobes]")))
		return false;
	if (wants_lines)
		return image && is_binary(image) && !image->is_kernel && !function->source_file;
	return !function->symbol && (image || !strcmp(function->name, "[kernel]"));
}

static char *describe_lack(const struct profile *profile, bool wants_lines)
{
	uint64_t whole = cost_weight(&profile->all, profile->weight), lacking = 0;
	ARRAY(uint64_t) by_image = { 0 }; /* by the image's index plus 1 */
	const struct function *worst = NULL;
	uint64_t most = 0;
	char *advice, *text;

	array_for_each(row, &profile->rows) {
		size_t place = row->function->image ? row->function->image->index + 1 : 0;
		uint64_t weight = cost_weight(&row->self, profile->weight);

		if (!is_lacking(row->function, wants_lines))
			continue;
		while (by_image.count <= place)
			array_push(&by_image, 0);
		lacking += weight;
		by_image.items[place] += weight;
		if (by_image.items[place] > most) {
			most = by_image.items[place];
			worst = row->function;
		}
	}
	array_free(&by_image);
	if (!worst || lacking <= whole / 2)
		return NULL;
	advice = advise(profile, worst->image, wants_lines);
	text = memory_printf("Of the report, %.0f%% is in code without %s, %s in %s; %s",
			     100 * (double)lacking / (double)whole,
			     wants_lines ? "source lines" : "names",
			     most == lacking ? "all" : "most",
			     worst->image ? worst->image->name : worst->name, advice);
	free(advice);
	return text;
}

/* JIT code hides its callers as well, and so is worth a line long before it is half of the report.
 */
static char *describe_jit_code(const struct profile *profile)
{
	uint64_t whole = cost_weight(&profile->all, profile->weight),
		 most = whole / JIT_SHARE_DIVISOR;
	const struct image *worst = NULL;
	char *advice, *text;

	array_for_each(row, &profile->rows) {
		uint64_t weight = cost_weight(&row->total, profile->weight);

		if (!row->function->symbol && is_jit_code(row->function->image) && weight > most) {
			most = weight;
			worst = row->function->image;
		}
	}
	if (!worst)
		return NULL;
	advice = advise(profile, worst, false);
	text = memory_printf("Of the report, %.0f%% is in or under JIT code without names (%s); %s",
			     100 * (double)most / (double)whole, worst->name, advice);
	free(advice);
	return text;
}

/* For named JIT code, of which at least half has stacks that end early. */
static char *describe_jit_callers(const struct profile *profile)
{
	uint64_t whole = cost_weight(&profile->all, profile->weight), in_jit_code = 0;
	uint64_t cut = whole - cost_weight(&profile->with_whole_stack, profile->weight);
	const char *advice = NULL;

	array_for_each(row, &profile->rows)
		if (row->function->symbol && is_jit_code(row->function->image)) {
			in_jit_code += cost_weight(&row->self, profile->weight);
			advice = row->function->image->advice ?: advice;
		}
	if (!advice || profile->from_calls || in_jit_code <= whole / JIT_SHARE_DIVISOR ||
	    cut < in_jit_code / 2)
		return NULL;
	return memory_printf("Stacks end early in JIT code that keeps no frame pointers; %s",
			     advice);
}

char *profile_describe_missing_names(const struct profile *profile)
{
	char *text = NULL;

	if (profile_has_functions(profile))
		text = describe_lack(profile, false)	  ?:
			       describe_jit_code(profile) ?:
							    describe_jit_callers(profile);
	return text || profile->grouping != GROUP_BY_LINE ? text : describe_lack(profile, true);
}
