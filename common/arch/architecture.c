// SPDX-License-Identifier: BSD-2-Clause
/* The table of architectures. */
#include "common/arch/architecture.h"

#include <elf.h>
#include <stdio.h>

#include "common/memory.h"
#include "include/states.h"

#define FIRST_SHARED_CALL 424

#define ADDRESS_OF(arch) &architecture_##arch,
static const struct architecture *const architectures[] = { EACH_ARCH(ADDRESS_OF) };

/*
 * Since Linux 5.1 a new system call has the same number everywhere. Numbers are ABI, and the tables
 * are our own, since the build's headers may be of an old kernel.
 */
/* clang-format off */
static const char *const shared_calls[] = {
	"pidfd_send_signal", "io_uring_setup", "io_uring_enter", "io_uring_register", "open_tree",
	"move_mount", "fsopen", "fsconfig", "fsmount", "fspick", "pidfd_open", "clone3",
	"close_range", "openat2", "pidfd_getfd", "faccessat2", "process_madvise", "epoll_pwait2",
	"mount_setattr", "quotactl_fd", "landlock_create_ruleset", "landlock_add_rule",
	"landlock_restrict_self", "memfd_secret", "process_mrelease", "futex_waitv",
	"set_mempolicy_home_node", "cachestat", "fchmodat2", "map_shadow_stack", "futex_wake",
	"futex_wait", "futex_requeue", "statmount", "listmount", "lsm_get_self_attr",
	"lsm_set_self_attr", "lsm_list_modules", "mseal", "setxattrat", "getxattrat", "listxattrat",
	"removexattrat",
};
/* clang-format on */

const struct architecture *architecture_of_name(const char *name)
{
	for (size_t i = 0; name && i < ARRAY_SIZE(architectures); i++)
		if (!strcmp(architectures[i]->name, name))
			return architectures[i];
	return NULL;
}

const struct architecture *architecture_of_machine(uint16_t elf_machine)
{
	for (size_t i = 0; i < ARRAY_SIZE(architectures); i++)
		if (architectures[i]->elf_machine == elf_machine)
			return architectures[i];
	return elf_machine == EM_386 ? &architecture_amd64 : NULL;
}

static const char *known_name(const struct architecture *architecture, size_t number)
{
	if (number < architecture->system_call_count)
		return architecture->system_calls[number];
	number -= FIRST_SHARED_CALL;
	return number < ARRAY_SIZE(shared_calls) ? shared_calls[number] : NULL;
}

struct short_text system_call_name(const struct architecture *architecture, uint16_t number)
{
	const char *known = architecture ? known_name(architecture, number) : NULL;
	struct short_text name = { "unknown" };

	if (known)
		snprintf(name.text, sizeof(name.text), "%s", known);
	else if (number != SYSTEM_CALL_UNKNOWN)
		snprintf(name.text, sizeof(name.text), "syscall_%u", number);
	return name;
}
