// SPDX-License-Identifier: BSD-2-Clause
// build: -O2
/*
 * plain-stepper FILE PROGRAM [ARGUMENT...]
 *
 * Ground truth for one thread that takes no signals: writes the address of every instruction that
 * it runs to FILE, in hexadecimal, one a line. A `rep` instruction is listed once, as PT shows it.
 * The C library's path depends on the environment and the stack's address, so compare only runs
 * made under `env -i setarch -R`, or programs without it.
 */
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	unsigned long long previous = 0;
	struct user_regs_struct registers;
	int status = 0;
	FILE *out;
	pid_t pid;

	if (argc < 3)
		errx(2, "usage: plain-stepper FILE PROGRAM [ARGUMENT...]");
	out = fopen(argv[1], "we");
	if (!out)
		err(1, "%s", argv[1]);
	pid = fork();
	if (!pid) {
		ptrace(PTRACE_TRACEME, 0, NULL, NULL);
		execv(argv[2], argv + 2);
		err(127, "%s", argv[2]);
	}
	while (waitpid(pid, &status, 0) == pid && WIFSTOPPED(status)) {
		if (WSTOPSIG(status) != SIGTRAP) {
			kill(pid, SIGKILL);
			errx(1, "the program took signal %d", WSTOPSIG(status));
		}
		ptrace(PTRACE_GETREGS, pid, NULL, &registers);
		if (registers.rip != previous)
			fprintf(out, "%llx\n", registers.rip);
		previous = registers.rip;
		ptrace(PTRACE_SINGLESTEP, pid, NULL, NULL);
	}
	if (fclose(out))
		err(1, "%s", argv[1]);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}
