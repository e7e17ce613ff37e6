/* SPDX-License-Identifier: BSD-2-Clause */
/* The subcommands. Each gets "iptbpf NAME" as argv[0], and returns the exit status. */
#pragma once

enum {
	EXIT_USAGE = 2
};

int command_record(int argc, char **argv);
int command_system_wide(int argc, char **argv);
int command_ctl(int argc, char **argv);
int command_decode(int argc, char **argv);
int command_report(int argc, char **argv);
int command_doctor(int argc, char **argv);
