// SPDX-License-Identifier: BSD-2-Clause
/*
 * Histograms for each worker would take too much memory, and a lock for each call too much time. So
 * there are a few tables, and a worker locks the first that is free for a whole batch. That takes
 * about a twentieth of its time.
 */
#include "decode/views/report/shared_durations.h"

#include <pthread.h>

#define TABLES 4

struct duration_table {
	pthread_mutex_t lock;
	ARRAY(struct histogram) by_function;
};

struct shared_durations {
	struct duration_table tables[TABLES];
	_Atomic unsigned int waits; /* spreads the waiting workers over the tables */
};

struct shared_durations *shared_durations_new(void)
{
	struct shared_durations *shared = memory_new(struct shared_durations);

	for (size_t i = 0; i < TABLES; i++)
		pthread_mutex_init(&shared->tables[i].lock, NULL);
	return shared;
}

void shared_durations_free(struct shared_durations *shared)
{
	for (struct duration_table *table = shared->tables; table < shared->tables + TABLES;
	     table++) {
		array_for_each(histogram, &table->by_function)
			histogram_free(histogram);
		array_free(&table->by_function);
		pthread_mutex_destroy(&table->lock);
	}
	free(shared);
}

static struct duration_table *lock_table(struct shared_durations *shared)
{
	struct duration_table *table;

	for (table = shared->tables; table < shared->tables + TABLES; table++)
		if (!pthread_mutex_trylock(&table->lock))
			return table;
	table = &shared->tables[shared->waits++ % TABLES];
	pthread_mutex_lock(&table->lock);
	return table;
}

void shared_durations_take(void *context, const struct call_duration *durations, size_t count)
{
	struct duration_table *table = lock_table(context);

	for (const struct call_duration *added = durations; added < durations + count; added++) {
		while (table->by_function.count <= added->function_index)
			array_push(&table->by_function, (struct histogram){ 0 });
		histogram_add_many(&table->by_function.items[added->function_index], added->ns,
				   added->calls);
	}
	pthread_mutex_unlock(&table->lock);
}

void shared_durations_move(struct shared_durations *shared, const struct function *function,
			   struct histogram *histogram)
{
	for (struct duration_table *table = shared->tables; table < shared->tables + TABLES;
	     table++)
		if (function->index < table->by_function.count)
			histogram_move(histogram, &table->by_function.items[function->index]);
}
