// SPDX-License-Identifier: BSD-2-Clause
/* Chooses the subcommand. Each parses its own options, and returns the exit status. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/arguments.h"
#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "decode/commands/commands.h"
#include "include/recording.h"
#include "loader/commands/commands.h"

static const struct subcommand {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *summary;
} commands[] = {
	{ "record", command_record, "Trace a process, some threads or a new command" },
	{ "system-wide", command_system_wide, "Trace whole CPUs" },
	{ "list", command_list, "List the functions and USDT probes that can be triggers" },
	{ "ctl", command_ctl, "Drive a running session, or start a resident one" },
	{ "decode", command_decode, "Turn a trace into a timeline or a listing" },
	{ "report", command_report, "Rank functions by time, or draw a flame graph" },
	{ "open", command_open, "Show the timeline in Perfetto" },
	{ "diff", command_diff, "Show what changed between two recordings" },
	{ "pack", command_pack, "Pack a recording and its debug files into one file" },
	{ "doctor", command_doctor, "Show what this machine can do, and how to fix the rest" },
};

static void print_help(FILE *out)
{
	fputs("Usage: iptbpf COMMAND [OPTION...]\n"
	      "Trace programs with BPF and Intel Processor Trace, and view them in Perfetto.\n"
	      "\nCommands:\n",
	      out);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(out, "  %-13s%s\n", commands[i].name, commands[i].summary);
	fputs("\nExamples:\n"
	      "  sudo iptbpf record -- ls -l\n"
	      "  sudo iptbpf record -p 1234 --trigger handle_request --slower-than 2ms\n"
	      "  iptbpf report iptbpf.data\n"
	      "  iptbpf open\n"
	      "\n'iptbpf COMMAND --help' lists a command's options; 'iptbpf --version' names the release.\n",
	      out);
}

static int run(int argc, char **argv)
{
	char title[32];

	if (argc < 2) {
		print_help(stderr);
		return EXIT_USAGE;
	}
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
		print_help(stdout);
		return 0;
	}
	if (!strcmp(argv[1], "--version") || !strcmp(argv[1], "-V")) {
		printf("iptbpf %s (recording format %d)\n", IPTBPF_VERSION, RECORDING_VERSION);
		return 0;
	}
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (strcmp(argv[1], commands[i].name) != 0)
			continue;
		/* argp takes argv[0] as the name to show in its help and errors. */
		snprintf(title, sizeof(title), "iptbpf %s", commands[i].name);
		argv[1] = title;
		return commands[i].run(argc - 1, argv + 1);
	}
	log_error("there is no command '%s'; 'iptbpf --help' lists them", argv[1]);
	return EXIT_USAGE;
}

/*
 * A file would otherwise get the number of a closed standard descriptor, and with it the results or
 * the messages. The stand-ins cannot be read or written, and are closed again for a launched
 * command.
 */
static void reserve_standard_descriptors(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			(void)!open("/dev/null", O_PATH | O_CLOEXEC);
}

int main(int argc, char **argv)
{
	int status;

	reserve_standard_descriptors();
	file_survive_truncation();
	status = run(argc, argv);
	if (fflush(stdout) && !status) {
		log_error("cannot write the output: %s; check where it goes", strerror(errno));
		return 1;
	}
	return status;
}
