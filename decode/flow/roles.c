// SPDX-License-Identifier: BSD-2-Clause
#include "decode/flow/roles.h"

#include <string.h>

static enum role role_by_name(const char *symbol)
{
	static const struct {
		const char *name;
		enum role role;
	} known[] = {

		{ "setjmp", ROLE_SETJMP },
		{ "sigsetjmp", ROLE_SETJMP },
		{ "getcontext", ROLE_SETJMP },
		{ "longjmp", ROLE_UNWIND },
		{ "siglongjmp", ROLE_UNWIND },
		{ "longjmp_chk", ROLE_UNWIND },
		{ "libc_longjmp", ROLE_UNWIND },
		{ "libc_siglongjmp", ROLE_UNWIND },
		{ "Unwind_RaiseException", ROLE_UNWIND },
		{ "Unwind_Resume", ROLE_UNWIND },
		{ "Unwind_ForcedUnwind", ROLE_UNWIND },
		{ "swapcontext", ROLE_SWAP },
		{ "jump_fcontext", ROLE_SWAP },
		{ "setcontext", ROLE_ABANDON },
	};

	if (strcmp(symbol, "_start") == 0)
		return ROLE_ROOT;
	symbol += strspn(symbol, "_");
	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		if (strcmp(symbol, known[i].name) == 0)
			return known[i].role;
	return ROLE_ORDINARY;
}

enum role roles_look_up(struct roles *roles, const struct function *function)
{
	enum role role = function->symbol ? role_by_name(function->symbol) : ROLE_ORDINARY;

	while (roles->by_function.count <= function->index)
		array_push(&roles->by_function, ROLE_UNKNOWN);
	roles->by_function.items[function->index] = role;
	return role;
}
