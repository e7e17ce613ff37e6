#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# shellcheck disable=SC2154 # The helpers set variables.
# The kernel's refusals, and recording with capabilities in place of root.

load ../support/puppets

second_user() {
	start_puppets
	record_puppets
	echo "$recorder" >first
	"$IPTBPF" system-wide --pt=on -d 1s -o wide 2>wide.log && return 1
	"$IPTBPF" record --pt=on -d 1s -p "$target" -o twice 2>twice.log && return 1
	grep -l perf_event /proc/[0-9]*/maps >candidates || true
	order fib 12
	stop_recorder
}

# bats test_tags=only:oldest
@test "EBUSY tells how to find the other user of PT, whose trace is unharmed" {
	in_lab second_user
	assert_contains "$(<wide.log)" "Intel PT is in use"
	assert_contains "$(<wide.log)" "grep -l perf_event /proc/*/maps"
	assert_contains "$(<candidates)" "/proc/$(<first)/maps"
	assert_contains "$(<twice.log)" "a thread cannot be traced twice"
	assert_fib iptbpf.data 465
}

# with_capabilities LIST PARANOIA OPTION...
with_capabilities() {
	echo "$2" >/proc/sys/kernel/perf_event_paranoid
	ulimit -l 256
	mkdir -p /tmp/nobody
	chmod 777 /tmp/nobody
	setpriv --reuid=65534 --regid=65534 --clear-groups --inh-caps="$1" --ambient-caps="$1" \
		"$IPTBPF" record --pt=on --no-decode -o /tmp/nobody/data "${@:3}" \
		-- "$WORKLOADS/counts-static" fib 12
	mv /tmp/nobody/data iptbpf.data
}

# bats test_tags=each-kernel
@test "CAP_BPF and CAP_PERFMON are enough, with buffers that fit the locked memory" {
	lab_only "changes perf_event_paranoid"
	LAB_BRING=setpriv in_lab with_capabilities +bpf,+perfmon 2
	assert_fib iptbpf.data 465
}

# bats test_tags=only:newest
@test "EACCES names perf_event_paranoid and the capabilities" {
	lab_only "changes perf_event_paranoid"
	LAB_BRING=setpriv run -1 in_lab with_capabilities +bpf,+perfmon 3
	assert_contains "$output" "perf_event_paranoid"
	assert_contains "$output" CAP_PERFMON
}

# bats test_tags=only:oldest
@test "a failed mmap gives the locked memory needed, the limit and the remedy" {
	lab_only "changes perf_event_paranoid"
	LAB_BRING=setpriv run -1 in_lab with_capabilities +bpf,+perfmon 2 --buffer-size=4M
	[[ $output =~ "need "[89].[0-9]+" MiB of locked memory, and the limit is 256 KiB" ]]
	assert_contains "$output" CAP_IPC_LOCK
}
