// SPDX-License-Identifier: BSD-2-Clause
/* Two buffers take turns: the caller fills one while the thread writes the other. */
#include "decode/views/timeline/spooler.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>

struct spooler {
	FILE *out;
	bool has_thread;
	pthread_t thread;
	sem_t is_full, is_free; /* which side may use the fields below */
	struct fxt_buffer words;
	bool has_failed, is_closing;
};

static void take_turn(sem_t *turn)
{
	while (sem_wait(turn) && errno == EINTR)
		continue;
}

static void write_words(struct spooler *spooler, struct fxt_buffer *buffer)
{
	fwrite(buffer->items, sizeof(*buffer->items), buffer->count, spooler->out);
	buffer->count = 0;
	spooler->has_failed = ferror(spooler->out);
}

static void *work(void *context)
{
	struct spooler *spooler = context;

	for (take_turn(&spooler->is_full); !spooler->is_closing; take_turn(&spooler->is_full)) {
		write_words(spooler, &spooler->words);
		sem_post(&spooler->is_free);
	}
	return NULL;
}

struct spooler *spooler_new(FILE *out, bool has_thread)
{
	struct spooler *spooler = memory_new(struct spooler);

	spooler->out = out;
	sem_init(&spooler->is_full, 0, 0);
	sem_init(&spooler->is_free, 0, 1);
	/* A thread that cannot be created is no failure: writing only takes longer. */
	spooler->has_thread =
		has_thread && pthread_create(&spooler->thread, NULL, work, spooler) == 0;
	return spooler;
}

void spooler_free(struct spooler *spooler)
{
	if (spooler->has_thread) {
		take_turn(&spooler->is_free);
		spooler->is_closing = true;
		sem_post(&spooler->is_full);
		pthread_join(spooler->thread, NULL);
	}
	array_free(&spooler->words);
	free(spooler);
}

int spooler_write(struct spooler *spooler, struct fxt_buffer *buffer)
{
	if (!spooler->has_thread) {
		write_words(spooler, buffer);
		return spooler->has_failed ? -EIO : 0;
	}
	take_turn(&spooler->is_free);

	struct fxt_buffer empty = spooler->words;
	int error = spooler->has_failed ? -EIO : 0;

	spooler->words = *buffer;
	*buffer = empty;
	sem_post(&spooler->is_full);
	return error;
}
