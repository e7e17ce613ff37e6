// SPDX-License-Identifier: BSD-2-Clause
/*
 * A mapping's `image` field, which perf.data has no use for, tells perf_images_find() of two
 * special cases: KCORE and OWN_VDSO.
 */
#include "decode/input/perf/images.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "common/elf/binary.h"
#include "common/elf/build_id.h"
#include "common/elf/vdso.h"
#include "common/kallsyms.h"

#define KERNEL_NAME "[kernel.kallsyms]"
#define KCORE "kcore_dir/kcore"
#define KALLSYMS "kcore_dir/kallsyms"
#define VDSO "[vdso]"

/* This process's vDSO will do even without a build id, since the kernel release is the same. */
#define OWN_VDSO "own"

/* An id has 20 bytes in a field of 24. With MISC_ID_HAS_SIZE, the 21st byte is its true size. */
#define ID_BYTES 20
#define ID_FIELD_BYTES 24
#define MISC_ID_HAS_SIZE (1 << 15)

static int compare_paths(const void *a, const void *b)
{
	return strcmp(((const struct perf_build_id *)a)->path,
		      ((const struct perf_build_id *)b)->path);
}

/* The body is a pid, the id's field and a path. */
void perf_images_add_build_id(struct perf_images *images, uint16_t misc, struct byte_cursor body)
{
	struct perf_build_id entry = { .id.size = ID_BYTES };
	unsigned int mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
	struct byte_cursor id;

	cursor_u32(&body);
	id = cursor_take(&body, ID_FIELD_BYTES);
	entry.path = cursor_text(&body);
	if (body.overran || mode == PERF_RECORD_MISC_GUEST_KERNEL ||
	    mode == PERF_RECORD_MISC_GUEST_USER)
		return;
	if (misc & MISC_ID_HAS_SIZE && id.at[ID_BYTES] < ID_BYTES)
		entry.id.size = id.at[ID_BYTES];
	memcpy(entry.id.bytes, id.at, entry.id.size);
	array_push(&images->build_ids, entry);
}

/* Each entry has the header of a record. */
static void read_build_ids(struct perf_images *images, struct byte_cursor table)
{
	while (table.left) {
		uint16_t misc, size;

		cursor_u32(&table);
		misc = cursor_u16(&table);
		size = cursor_u16(&table);
		perf_images_add_build_id(
			images, misc, cursor_take(&table, size - sizeof(struct perf_event_header)));
	}
	array_sort(&images->build_ids, compare_paths);
}

/* Opens the file if it has the id. Takes over `path`, which goes to `*local_path` or is freed. */
static int open_path(char *path, const struct build_id *id, char **local_path)
{
	int fd = input_check_image(file_open_regular(AT_FDCWD, path, FILE_ANYWHERE), id);

	if (fd >= 0 && local_path)
		*local_path = path;
	else
		free(path);
	return fd;
}

/*
 * Opens .build-id/XX/REST in the first of perf's caches that has it, with `leaf` appended to that
 * path. `checked` is the id that the file must have, which is empty for a file that is not ELF.
 */
static int open_cached(const struct input *input, const struct build_id *id, const char *leaf,
		       const struct build_id *checked, char **local_path)
{
	const char *caches[][2] = { { input->options->symfs, "" },
				    { input->options->symfs, "/.debug" },
				    { secure_getenv("PERF_BUILDID_DIR"), "" },
				    { secure_getenv("HOME"), "/.debug" } };
	struct build_id_text hex = build_id_text(id);
	int fd = -ENOENT;

	for (size_t i = 0; i < ARRAY_SIZE(caches) && fd < 0 && id->size; i++)
		if (caches[i][0])
			fd = open_path(memory_printf("%s%s/.build-id/%.2s/%s%s", caches[i][0],
						     caches[i][1], hex.text, hex.text + 2, leaf),
				       checked, local_path);
	return fd;
}

int perf_images_find(void *context, const struct record_mapping *mapping, char **local_path)
{
	const struct build_id *id = &mapping->build_id;
	const struct input *input = context;
	bool is_vdso = !strcmp(mapping->path, VDSO);
	int fd;

	if (!strcmp(mapping->image, KCORE)) {
		*local_path = memory_printf("%s/" KCORE, input->folder);
		return file_open_regular(input->folder_fd, KCORE, FILE_BENEATH);
	}
	/* The kernel relocates and patches its code, so no file on disk has what ran. */
	if (address_is_kernel(mapping->start))
		return -ENOENT;
	fd = input_find_in_symfs(context, mapping, local_path);
	if (fd < 0)
		fd = open_cached(input, id, is_vdso ? "/vdso" : "/elf", id, local_path);
	if (fd < 0)
		fd = open_cached(input, id, "", id, local_path);
	if (fd < 0 && is_vdso && (id->size || !strcmp(mapping->image, OWN_VDSO)))
		fd = input_check_image(vdso_open_own(), id);
	/* If the trace is another machine's, only an id can vouch for a file here. */
	if (fd < 0 && mapping->path[0] == '/' &&
	    (id->size || !(input->options->symfs || input->is_foreign)))
		fd = open_path(memory_string(mapping->path), id, local_path);
	return fd;
}

/*
 * Gives the input the functions in a copy of kallsyms, and closes `fd`, which may be negative. The
 * copy may be from another boot, with the kernel at another address. So with an `anchor`, all
 * symbols are moved by as much as brings the symbol of that name to `address`.
 */
static void put_kallsyms(struct input *input, int fd, const char *anchor, uint64_t address)
{
	FILE *file = fd >= 0 ? memory_checked(fdopen(fd, "r")) : NULL;
	struct record record = { .kind = RECORD_KERNEL_SYMBOL };
	kallsyms_lines lines = { 0 };
	size_t capacity = 0;
	char *text = NULL;
	uint64_t slide;

	if (!file)
		return;
	if (getdelim(&text, &capacity, '\0', file) > 0)
		kallsyms_parse(text, &lines);
	slide = anchor && address ? address - kallsyms_address_of(&lines, anchor, address) : 0;
	array_for_each(line, &lines) {
		record.kernel_symbol = line->symbol;
		record.kernel_symbol.address = perf_kernel_address(line->symbol.address + slide);
		/* Modules do not move with the kernel, so those of another boot are of no use. */
		if (line->is_code && !(slide && line->symbol.module[0]))
			input_put(input, &record);
	}
	array_free(&lines);
	free(text);
	fclose(file);
}

/* Whether the kernel that runs here has the id, which is among its ELF notes. */
static bool runs_here(const struct build_id *id)
{
	int fd = file_open_regular(AT_FDCWD, "/sys/kernel/notes", FILE_ANYWHERE);
	char notes[PAGE_BYTES];
	ssize_t size = fd >= 0 ? read(fd, notes, sizeof(notes)) : 0;

	file_close(&fd);
	return size > 0 && memmem(notes, (size_t)size, id->bytes, id->size);
}

/* Opens the kernel's symbols: perf's copy, or else the live ones if that kernel runs here. */
static int open_kallsyms(const struct perf_images *images, const struct input *input,
			 const struct build_id *id)
{
	int fd = open_cached(input, id, "/kallsyms", &(struct build_id){ 0 }, NULL);

	if (fd < 0 &&
	    (id->size ? runs_here(id) : images->ran_on_this_kernel && !input->options->symfs))
		fd = file_open_regular(AT_FDCWD, KALLSYMS_PATH, FILE_ANYWHERE);
	return fd;
}

/* Names a module's file as kallsyms names the module: "[snd_pcm]" for ".../snd-pcm.ko.xz". */
static char *name_module(const char *path)
{
	const char *slash = strrchr(path, '/'), *ending = slash ? strstr(slash, ".ko") : NULL;
	char *name = ending ? memory_printf("[%.*s]", (int)(ending - slash - 1), slash + 1) :
			      memory_string(path);

	for (char *dash = name; (dash = strchr(dash, '-'));)
		*dash = '_';
	return name;
}

/* An old perf has the kernel's mapping begin at 0, and its last module's end at 2^64. */
static void put_kernel_mapping(struct input *input, struct record record, bool is_module)
{
	struct record_mapping *mapping = &record.mapping;
	uint64_t last = mapping->start + MIN(mapping->size - 1, UINT64_MAX - 1 - mapping->start);
	char *name = is_module ? name_module(mapping->path) : memory_string("[kernel]");

	mapping->path = name;
	mapping->start = perf_kernel_address(mapping->start);
	if (mapping->size) {
		mapping->size = perf_kernel_address(last) - mapping->start + 1;
		input_put(input, &record);
	}
	free(name);
}

/* Gives the input the kernel's code and symbols, if `perf record --kcore` saved them. */
static void put_kcore(struct perf_images *images, struct input *input)
{
	int fd = file_open_regular(input->folder_fd, KCORE, FILE_BENEATH);
	struct record record = { .kind = RECORD_MAPPING,
				 .pid = RECORD_KERNEL_PID,
				 .mapping = { .path = "[kernel]", .image = KCORE } };
	struct binary *kcore;

	images->has_kcore = fd >= 0 && !binary_open(fd, NULL, &kcore);
	file_close(&fd);
	if (!images->has_kcore)
		return;
	input_put_segments(input, &record, kcore, 0);
	binary_close(kcore);
	put_kallsyms(input, file_open_regular(input->folder_fd, KALLSYMS, FILE_BENEATH), NULL, 0);
}

void perf_images_open(struct perf_images *images, struct input *input, const struct perf_file *file)
{
	const char *machine = perf_file_text(file, PERF_FEATURE_ARCH);
	struct utsname system;

	input->is_foreign = (!*machine || strstr(machine, "86") ?
				     &architecture_amd64 :
				     architecture_of_name(machine)) != NATIVE_ARCHITECTURE;
	read_build_ids(images, file->features[PERF_FEATURE_BUILD_ID]);
	images->ran_on_this_kernel =
		!uname(&system) &&
		!strcmp(system.release, perf_file_text(file, PERF_FEATURE_OS_RELEASE));
	put_kcore(images, input);
}

void perf_images_put(struct perf_images *images, struct input *input, struct record *record)
{
	struct record_mapping *mapping = &record->mapping;
	const struct perf_build_id *known = NULL;
	const char *anchor = NULL;

	if (record->pid == RECORD_KERNEL_PID && images->has_kcore)
		return;
	if (record->pid == RECORD_KERNEL_PID &&
	    !strncmp(mapping->path, KERNEL_NAME, strlen(KERNEL_NAME))) {
		/*
		 * perf appends a symbol's name to the kernel's, and gives its address as the
		 * offset.
		 */
		anchor = mapping->path + strlen(KERNEL_NAME);
		mapping->path = KERNEL_NAME;
	}
	if (!mapping->build_id.size && images->build_ids.count)
		known = bsearch(&(struct perf_build_id){ .path = mapping->path },
				images->build_ids.items, images->build_ids.count, sizeof(*known),
				compare_paths);
	if (known)
		mapping->build_id = known->id;
	if (anchor && images->wants_kallsyms) {
		put_kallsyms(input, open_kallsyms(images, input, &mapping->build_id), anchor,
			     mapping->file_offset);
		images->wants_kallsyms = false;
	}
	if (record->pid == RECORD_KERNEL_PID) {
		put_kernel_mapping(input, *record, !anchor);
		return;
	}
	/* A vDSO below 4 GiB may be that of a 32-bit process, which is not ours. */
	if (images->ran_on_this_kernel && !strcmp(mapping->path, VDSO) &&
	    mapping->start > UINT32_MAX)
		mapping->image = OWN_VDSO;
	input_put(input, record);
}
