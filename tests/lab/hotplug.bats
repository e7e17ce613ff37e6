#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# CPUs that are offline at the start, go away or come back.

load ../support/lab

set_cpu1() {
	echo "$1" >/sys/devices/system/cpu/cpu1/online
}

# Runs fib(N) on one CPU, as a child of the traced shell.
run_on() {
	echo "$@" >&"$orders"
	read -r <answers
}

obey() {
	while read -r cpu n; do
		taskset -c "$cpu" "$WORKLOADS/counts-static" fib "$n" >answers
	done <orders
}

# replug ONLINE_AT_START record|system-wide OPTION...
replug() {
	set_cpu1 "$1"
	mkfifo orders answers
	spawn obey
	exec {orders}>orders
	start_recorder "${@:2}" --no-decode --pt=on -p $!
	if (($1)); then
		run_on 1 10
		set_cpu1 0
	fi
	run_on 0 12
	set_cpu1 1
	# The kernel's notice reaches the recorder before this question does.
	session_is running
	run_on 1 15
	stop_recorder
}

# assert_counts CALLS_ON_CPU1
assert_counts() {
	assert_intact iptbpf.data
	assert_equal "$(calls_of iptbpf.data fib --cpu-id 0) $(calls_of iptbpf.data fib --cpu-id 1)" "465 $1"
}

assert_sampled_once_back() {
	last=$(records_of iptbpf.data exec | tail -1 | field_of pid)
	assert_between "$(summary_of iptbpf.data samples --pid "$last" --cpu-id 1)" 1 1000000
}

@test "a CPU that is offline at the start is sampled and traced once it is up" {
	lab_only "it takes a CPU offline"
	in_lab replug 0 record
	assert_counts 1973
	assert_sampled_once_back
}

# bats test_tags=each-kernel
@test "record keeps the trace of a CPU that goes away, and follows it back" {
	lab_only "it takes a CPU offline"
	in_lab replug 1 record
	assert_counts $((177 + 1973))
	assert_sampled_once_back
}

# bats test_tags=only:oldest
@test "system-wide keeps the trace of a CPU that goes away, marks the gap, and follows it back" {
	lab_only "it takes a CPU offline"
	in_lab replug 1 system-wide -F 0 --no-wait-stacks
	assert_counts $((177 + 1973))
	assert_contains "$(records_of iptbpf.data gap)" "stream=1 cause=cpu_offline"
}
