// SPDX-License-Identifier: BSD-2-Clause
/* Tells BPF where each Go process keeps its runtime's state. */
#include <bpf/bpf.h>

#include "common/elf/runtime_table.h"
#include "common/go/layout.h"
#include "loader/bpf/named_maps.h"
#include "loader/runtimes/runtime.h"

/* A file that Go's linker made. */
struct go_program {
	uint32_t id; /* of its cached_binary */
	struct go_layout layout;
	const char *obstacle; /* why it has no layout, or NULL */
	UT_hash_handle hh;
};

struct go_runtime {
	const struct runtime_host *host;
	struct go_program *programs; /* by id */
	int layouts_fd; /* of iptbpf_go */
};

static void *create(const struct runtime_host *host)
{
	struct go_runtime *go = memory_new(struct go_runtime);

	go->host = host;
	go->layouts_fd = programs_map_fd(host->programs, "iptbpf_go");
	return go;
}

static void destroy(void *state)
{
	struct go_runtime *go = state;

	hash_free(go->programs, free);
	free(go);
}

static void explain_obstacle(const struct go_table *table, const char *path, const char *obstacle)
{
	if (table->is_known)
		log_notice("cannot follow the goroutines of %s, because %s", path, obstacle);
	else
		log_notice(
			"%s is built with %s, and iptbpf knows Go 1.%d to 1.%d; it keeps its native frames, and its goroutines are not followed",
			path, *table->version ? table->version : "an old Go", GO_FIRST_RELEASE,
			GO_LAST_RELEASE);
}

static struct go_program *find_program(struct go_runtime *go, const struct cached_binary *cached,
				       const char *path)
{
	const struct go_table *table = binary_go_table(cached->binary);
	struct go_program *program;

	HASH_FIND(hh, go->programs, &cached->id, sizeof(cached->id), program);
	if (program || !table)
		return program;
	program = memory_new(struct go_program);
	program->id = cached->id;
	program->obstacle = go_layout_read(table, &program->layout);
	if (program->obstacle)
		explain_obstacle(table, path, program->obstacle);
	HASH_ADD(hh, go->programs, id, sizeof(program->id), program);
	return program;
}

static void mapped(void *state, const struct mapped_file *file, struct cached_binary *cached)
{
	struct go_runtime *go = state;
	struct go_program *program =
		cached && go->layouts_fd >= 0 ? find_program(go, cached, file->path) : NULL;

	if (program && !program->obstacle)
		bpf_map_update_elem(go->layouts_fd, &file->pid, &program->layout, BPF_ANY);
}

static void follow(void *state, const struct record *record)
{
	struct go_runtime *go = state;

	if (go->programs && ((record->kind == RECORD_EXIT && record->task.last) ||
			     (record->kind == RECORD_COMM && record->task.exec)))
		bpf_map_delete_elem(go->layouts_fd, &record->pid);
}

const struct runtime go_runtime = {
	.create = create,
	.destroy = destroy,
	.mapped = mapped,
	.follow = follow,
};
