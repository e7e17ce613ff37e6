// SPDX-License-Identifier: BSD-2-Clause
/*
 * Decides which images have a copy. A recording reaches from some time to the present, so it needs
 * an image exactly if the latest data that refers to the image is no older than that time.
 */
#include "loader/output/images.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <uthash.h>
#include <utlist.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/text.h"
#include "include/recording.h"
#include "loader/output/copier.h"
#include "loader/output/folder.h"

/* A copy that nothing needs lingers a second for each MB, lest every run copy it again. */
#define LINGER_NS_PER_BYTE 1000
#define LONGEST_LINGER_NS (60 * NS_PER_S)

struct stored_image {
	unsigned int holders;
	int fd; /* a holder's, or -1 */
	struct stat status; /* of `fd`, when it was held */
	uint64_t needed_ns; /* the time of the latest data that refers to it, or 0 */
	uint64_t released_ns;
	bool has_copy; /* or one is queued, which may yet fail */
	uint64_t bytes; /* that the copy takes */
	bool is_pinned; /* a snapshot relies on the copy, and has no link of its own */
	bool is_growing; /* the next snapshot will need the copy, and more */
	bool copy_vanished; /* it was queued, but then not found in the folder */
	bool was_lost; /* a recording lacks it */
	struct stored_image *prev, *next; /* in `released`; otherwise `prev` is NULL */
	UT_hash_handle hh;
	char name[];
};

struct image_store {
	const struct user *owner;
	int dir_fd;
	bool needs_all, is_sealed;
	struct copier *copier;
	struct stored_image *images; /* by name */
	struct stored_image *released; /* the copies that nobody holds, in the order to go */
	uint64_t bytes, limit_bytes;
};

int image_store_create(int dir_fd, const struct user *owner, bool needs_all,
		       struct image_store **result)
{
	struct image_store *store = memory_new(struct image_store);
	int error;

	store->owner = owner;
	store->needs_all = needs_all;
	store->limit_bytes = UINT64_MAX;
	store->dir_fd = user_create_folder(owner, dir_fd, RECORDING_IMAGES);
	error = store->dir_fd < 0 ? store->dir_fd :
				    copier_create(store->dir_fd, owner, &store->copier);
	if (error)
		image_store_destroy(store);
	else
		*result = store;
	return error;
}

void image_store_destroy(struct image_store *store)
{
	if (!store)
		return;
	copier_destroy(store->copier);
	hash_free(store->images, free);
	file_close(&store->dir_fd);
	free(store);
}

static struct stored_image *find(const struct image_store *store, const char *name)
{
	struct stored_image *image;

	HASH_FIND_STR(store->images, name, image);
	return image;
}

static struct stored_image *find_or_add(struct image_store *store, const char *name)
{
	struct stored_image *image = find(store, name);

	if (image)
		return image;
	image = memory_zeroed(1, sizeof(*image) + strlen(name) + 1);
	memcpy(image->name, name, strlen(name));
	image->fd = -1;
	HASH_ADD_STR(store->images, name, image);
	return image;
}

static bool is_needed(const struct image_store *store, const struct stored_image *image,
		      uint64_t since_ns)
{
	return (store->needs_all && image->holders) ||
	       (image->needed_ns && image->needed_ns >= since_ns);
}

static void unlist(struct image_store *store, struct stored_image *image)
{
	if (image->prev)
		DL_DELETE(store->released, image);
	image->prev = NULL;
}

/* Lists a copy that nobody holds. One that nothing has needed is the first to go. */
static void list_released(struct image_store *store, struct stored_image *image)
{
	image->released_ns = clock_now_ns();
	unlist(store, image);
	if (image->holders || !image->has_copy)
		return;
	if (image->needed_ns)
		DL_APPEND(store->released, image);
	else
		DL_PREPEND(store->released, image);
}

static void remove_copy(struct image_store *store, struct stored_image *image)
{
	unlist(store, image);
	if (!image->has_copy || image->is_pinned)
		return;
	copier_remove(store->copier, image->name);
	store->bytes -= image->bytes;
	image->has_copy = false;
}

static bool has_room(const struct image_store *store, uint64_t bytes)
{
	return store->bytes + bytes <= store->limit_bytes;
}

/* Removes the copies that can be made again, until there is room. */
static void remove_held_copies(struct image_store *store, uint64_t bytes)
{
	for (struct stored_image *image = store->images; image && !has_room(store, bytes);
	     image = image->hh.next)
		if (image->fd >= 0)
			remove_copy(store, image);
}

/* A file that is about to be out of reach is `urgent`, and may take a held binary's room too. */
static bool make_room(struct image_store *store, uint64_t bytes, bool urgent)
{
	if (bytes > store->limit_bytes)
		return false;
	while (store->released && !has_room(store, bytes) &&
	       (urgent || !store->released->needed_ns))
		remove_copy(store, store->released);
	if (urgent)
		remove_held_copies(store, bytes);
	return has_room(store, bytes);
}

static uint64_t bytes_on_disk(const struct stat *status)
{
	return (uint64_t)status->st_blocks * S_BLKSIZE;
}

static void note_copy(struct image_store *store, struct stored_image *image, uint64_t bytes)
{
	store->bytes += bytes - (image->has_copy ? image->bytes : 0);
	image->bytes = bytes;
	image->has_copy = true;
	image->copy_vanished = false;
}

static void copy_held(struct image_store *store, struct stored_image *image, bool urgent)
{
	if (image->has_copy || image->fd < 0 ||
	    !make_room(store, bytes_on_disk(&image->status), urgent))
		return;
	copier_copy(store->copier, image->name, image->fd, &image->status);
	note_copy(store, image, bytes_on_disk(&image->status));
}

static void hold(struct image_store *store, const char *name, int fd)
{
	struct stored_image *image = find_or_add(store, name);

	image->holders++;
	unlist(store, image);
	if (!fstat(fd, &image->status))
		image->fd = fd;
	copy_held(store, image, false);
}

static void release(struct image_store *store, const char *name, int fd)
{
	struct stored_image *image = find(store, name);

	if (store->needs_all)
		image->needed_ns = clock_now_ns();
	if (image->needed_ns)
		copy_held(store, image, true);
	if (image->fd == fd)
		image->fd = -1;
	image->holders--;
	list_released(store, image);
}

static void replace(struct image_store *store, const char *name, int fd)
{
	struct stored_image *image = find_or_add(store, name);
	struct stat status;

	image->needed_ns = clock_now_ns();
	remove_copy(store, image);
	if (!fstat(fd, &status) && make_room(store, bytes_on_disk(&status), true)) {
		copier_copy(store->copier, name, fd, NULL);
		note_copy(store, image, bytes_on_disk(&status));
	}
	list_released(store, image);
}

static void extend(struct image_store *store, const char *name, int fd, bool is_growing)
{
	struct stored_image *image = find_or_add(store, name);
	uint64_t had_bytes = image->has_copy ? image->bytes : 0;
	struct stat status;

	image->needed_ns = clock_now_ns();
	image->is_growing = is_growing;
	unlist(store, image);
	if (!fstat(fd, &status) &&
	    make_room(store, MAX(bytes_on_disk(&status), had_bytes) - had_bytes, true)) {
		copier_extend(store->copier, name, fd);
		note_copy(store, image, bytes_on_disk(&status));
	} else {
		remove_copy(store, image);
	}
	list_released(store, image);
}

static void need(struct image_store *store, const char *name, uint64_t time_ns)
{
	struct stored_image *image = find(store, name);

	if (!image)
		return;
	image->needed_ns = MAX(image->needed_ns, time_ns);
	copy_held(store, image, false);
}

void image_store_use(struct image_store *store, const struct image_use *use)
{
	if (store->is_sealed)
		return;
	switch (use->kind) {
	case IMAGE_HELD:
		hold(store, use->name, use->fd);
		break;
	case IMAGE_RELEASED:
		release(store, use->name, use->fd);
		break;
	case IMAGE_NEEDED:
		need(store, use->name, use->time_ns);
		break;
	case IMAGE_REPLACED:
		replace(store, use->name, use->fd);
		break;
	case IMAGE_GROWING:
	case IMAGE_GROWN:
		extend(store, use->name, use->fd, use->kind == IMAGE_GROWING);
		break;
	}
}

void image_store_limit(struct image_store *store, uint64_t bytes)
{
	store->limit_bytes = bytes;
	make_room(store, 0, true);
}

uint64_t image_store_bytes(const struct image_store *store)
{
	return store->bytes;
}

void image_store_expire(struct image_store *store, uint64_t since_ns)
{
	uint64_t now_ns = clock_now_ns();
	struct stored_image *image, *next;

	HASH_ITER(hh, store->images, image, next) {
		if (image->holders || image->is_pinned || image->is_growing ||
		    is_needed(store, image, since_ns) ||
		    now_ns - image->released_ns <
			    MIN(image->bytes * LINGER_NS_PER_BYTE, LONGEST_LINGER_NS))
			continue;
		remove_copy(store, image);
		HASH_DEL(store->images, image);
		free(image);
	}
}

void image_store_forget_needs(struct image_store *store)
{
	for (struct stored_image *image = store->images; image; image = image->hh.next)
		image->needed_ns = 0;
}

/* Waits for the copier, and finds out which of the needed copies failed. Returns the last cause. */
static int check_copies(struct image_store *store, uint64_t since_ns)
{
	int error = copier_wait(store->copier);

	for (struct stored_image *image = store->images; image; image = image->hh.next) {
		struct stat status;

		if (!image->has_copy || !is_needed(store, image, since_ns) ||
		    !fstatat(store->dir_fd, image->name, &status, AT_SYMLINK_NOFOLLOW))
			continue;
		image->is_pinned = false;
		image->copy_vanished = true;
		remove_copy(store, image);
	}
	return error;
}

static const char *cause_of_loss(const struct stored_image *image, int error)
{
	if (image->name[0] == '/')
		return "it was gone before it could be opened";
	if (!image->copy_vanished)
		return "there was no room for its copy";
	if (error == -ESTALE)
		return "it was overwritten before it was copied";
	return error ? strerror(-error) : "another program removed its copy";
}

uint64_t image_store_complete(struct image_store *store, uint64_t since_ns, const char *path)
{
	const struct stored_image *example = NULL;
	uint64_t lacking = 0, newly_lost = 0;
	struct stored_image *image;
	int error;

	check_copies(store, since_ns);
	for (image = store->images; image; image = image->hh.next)
		if (is_needed(store, image, since_ns))
			copy_held(store, image, false);
	error = check_copies(store, since_ns);
	for (image = store->images; image; image = image->hh.next) {
		if (image->has_copy || !is_needed(store, image, since_ns))
			continue;
		example = image;
		lacking++;
		newly_lost += !image->was_lost;
		image->was_lost = true;
	}
	if (example)
		log_warning(
			"%s lacks %s image%s of code, such as %s: %s; decode with --symfs, or record where there is more room",
			path, text_count(lacking).text, text_plural(lacking), example->name,
			cause_of_loss(example, error));
	return newly_lost;
}

static int remove_link(void *context, int dir_fd, const char *name)
{
	return unlinkat(dir_fd, name, 0) ? -errno : 0;
}

int image_store_share(struct image_store *store, uint64_t since_ns, int dir_fd)
{
	int fd = user_create_folder(store->owner, dir_fd, RECORDING_IMAGES), error = MIN(fd, 0);
	struct stored_image *image;

	for (image = store->images; image && !error; image = image->hh.next)
		if (image->has_copy && is_needed(store, image, since_ns) &&
		    linkat(store->dir_fd, image->name, fd, image->name, 0))
			error = -errno;
	/* The decoder turns to the parent's images only if the snapshot has no folder of them. */
	if (error && fd >= 0 && !folder_visit(fd, remove_link, NULL))
		unlinkat(dir_fd, RECORDING_IMAGES, AT_REMOVEDIR);
	for (image = store->images; image && error; image = image->hh.next)
		image->is_pinned |= image->has_copy && is_needed(store, image, since_ns);
	file_close(&fd);
	return error;
}

void image_store_prune(struct image_store *store, uint64_t since_ns)
{
	for (struct stored_image *image = store->images; image; image = image->hh.next)
		if (!is_needed(store, image, since_ns))
			remove_copy(store, image);
}

void image_store_seal(struct image_store *store)
{
	copier_wait(store->copier);
	store->is_sealed = true;
}
