// SPDX-License-Identifier: BSD-2-Clause
/* The table of JIT compilers. */
#include "common/jit/compilers.h"

#include <fnmatch.h>
#include <stdio.h>

#include "common/memory.h"

static const struct jit_compiler compilers[] = {
	{ .name = "HotSpot",
	  .files = "libjvm.so",
	  .flags =
		  "start java with -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit",
	  .frame_pointers = "start java with -XX:+PreserveFramePointer",
	  .command_before_pid = "jcmd ",
	  .command_after_pid = " Compiler.perfmap" },
	{ .name = "Node",
	  .files = "@(node|nodejs|libnode.so*)",
	  .flags = "start node with --perf-prof --interpreted-frames-native-stack" },
	{ .name = ".NET",
	  .files = "libcoreclr.so",
	  .precompiled = "*.dll",
	  .flags = "start the program with DOTNET_PerfMapEnabled=1 in its environment" },
};

static bool is_named(const char *path, const char *pattern)
{
	return pattern && !fnmatch(pattern, basename(path), FNM_EXTMATCH);
}

const struct jit_compiler *jit_compiler_of_file(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(compilers); i++)
		if (is_named(path, compilers[i].files))
			return &compilers[i];
	return NULL;
}

bool jit_compiler_may_own(const struct jit_compiler *compiler, const char *path)
{
	static const char *const memory[] = { "//anon",	   "[anon", "[heap]",	     "/memfd:",
					      "/dev/zero", "/SYSV", "/anon_hugepage" };

	for (size_t i = 0; i < ARRAY_SIZE(memory); i++)
		if (!strncmp(path, memory[i], strlen(memory[i])))
			return true;
	return !path[0] || (compiler && is_named(path, compiler->precompiled));
}

char *jit_compiler_advice(const struct jit_compiler *compiler, uint32_t pid)
{
	char number[16] = "PID";

	if (!compiler)
		return memory_string(
			"have the JIT compiler write /tmp/perf-PID.map or a jitdump, as for perf");
	if (!compiler->command_before_pid)
		return memory_string(compiler->flags);
	if (pid)
		snprintf(number, sizeof(number), "%u", pid);
	return memory_printf("%s; for a process that is still running, run '%s%s%s'",
			     compiler->flags, compiler->command_before_pid, number,
			     compiler->command_after_pid);
}

uint32_t jit_dump_pid(const char *path)
{
	if (!is_named(path, "jit-+([0-9]).dump") &&
	    !is_named(path, "jit-+([0-9]).dump [(]deleted[)]"))
		return 0;
	return (uint32_t)strtoul(basename(path) + strlen("jit-"), NULL, 10);
}

const char *jit_file_without_pid(const char *name)
{
	if (is_named(name, "perf-+([0-9]).map"))
		return "perf-PID.map";
	return jit_dump_pid(name) ? "jit-PID.dump" : name;
}
