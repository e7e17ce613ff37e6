/* SPDX-License-Identifier: BSD-2-Clause */
/* Notices CPUs that go offline and come back. */
#pragma once

#include "common/parse.h"

struct hotplug {
	int fd; /* readable when the kernel announces a change; -1 where it cannot be heard */
	struct id_list online;
};

typedef void hotplug_listener(void *context, uint32_t cpu, bool online);

void hotplug_open(struct hotplug *hotplug);
void hotplug_close(struct hotplug *hotplug);

/* Call it when `fd` is readable, and now and then regardless. */
void hotplug_check(struct hotplug *hotplug, hotplug_listener *changed, void *context);
