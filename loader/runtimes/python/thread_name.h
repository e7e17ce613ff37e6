/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds the name that a program gave to a threading.Thread. Before 3.14, Linux is not told it. */
#pragma once

#include "loader/runtimes/python/layouts.h"

#define PYTHON_THREAD_NAME_BYTES 64

/*
 * Reads the Thread at address `object` in the live process of `tid`. Returns false unless it has a
 * name, and is still the object of `thread`, a pthread_self(). Logs nothing.
 */
bool python_thread_name(const struct python_version *version, uint32_t tid, uint64_t object,
			uint64_t thread, char name[PYTHON_THREAD_NAME_BYTES]);
