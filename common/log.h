/* SPDX-License-Identifier: BSD-2-Clause */
/* Messages on standard error, one line each. Safe from any thread, and with any bytes in names. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

enum log_level {
	LOG_LEVEL_ERROR,
	LOG_LEVEL_WARNING,
	LOG_LEVEL_INFO,
	LOG_LEVEL_DEBUG
};

void log_set_level(enum log_level most_verbose);
bool log_enabled(enum log_level level);
void log_message(enum log_level level, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Write "CAUSE; REMEDY", in lower case and without a full stop. */
#define log_error(...) log_message(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warning(...) log_message(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_message(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_message(LOG_LEVEL_DEBUG, __VA_ARGS__)

/* Logs an error and yields `error`, a negative errno: return log_failure(-EINVAL, "..."). */
#define log_failure(error, ...)         \
	({                              \
		int failure_ = (error); \
		log_error(__VA_ARGS__); \
		failure_;               \
	})

/* A line that is redrawn in place, only on a terminal. Any message erases it. */
void log_status(const char *format, ...) __attribute__((format(printf, 1, 2)));
void log_status_clear(void);

/* fork(2), for a child that may log although another thread was logging just then. */
pid_t log_fork(void);

/* The listener also gets each message that is shown. It must not log. NULL removes it. */
typedef void log_listener(void *context, enum log_level level, const char *text);
void log_listen(log_listener *listener, void *context);
