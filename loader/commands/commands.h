/* SPDX-License-Identifier: BSD-2-Clause */
/* The subcommands. Each gets "iptbpf NAME" as argv[0], and returns the exit status. */
#pragma once

int command_record(int argc, char **argv);
int command_system_wide(int argc, char **argv);
int command_list(int argc, char **argv);
int command_ctl(int argc, char **argv);
int command_open(int argc, char **argv);
int command_doctor(int argc, char **argv);
