#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# shellcheck disable=SC2016 # The guest's shells expand their own variables.
# Samples, waits and their blame, of programs in C.

load ../support/arm64
load ../support/blame
load ../support/waits

record_frames() {
	grep -qw paca /proc/cpuinfo
	iptbpf record --no-decode -F 500 -- sh -ec '
		for kind in "" -bare -signed; do "$WORKLOADS/frames$kind" 300; done
		"$WORKLOADS/waiter" files . >truth
		"$WORKLOADS/waiter" kernel 200 >/dev/null' 2>log
}

# assert_frames PROGRAM CALLERS: in the file "folded". CALLERS are those of a signal's other stack.
assert_frames() {
	local main="^$1;$START_UP;main" work='work;leaf [0-9]'

	assert_stacks "^$1;.*main;(work;)?leaf " "$main;$work"
	assert_stacks "^$1;.*on_signal;.*leaf " "^$1;$2;signalled;interrupted_leaf;[^;]*;on_signal;$work"
	assert_stacks "^$1;.*clock_gettime" "$main;in_vdso;clock_gettime"
	assert_stacks "^$1;.*in_coroutine.*leaf " "^$1;[^;[]*;in_coroutine;$work"
}

# bats test_tags=arm64:4k
@test "leaves, signals, the vDSO and coroutines unwind: with frame pointers, without, and signed" {
	in_lab_once record_frames
	assert_intact iptbpf.data
	assert_accounted iptbpf.data
	read_stacks
	for program in frames frames-bare frames-signed; do
		assert_frames $program "$START_UP;main"
		assert_stacks "^$program;.*in_thread.*leaf " "^$program;libc;libc;in_thread;work;leaf [0-9]"
	done
	read_stacks --weight=blocked
	assert_stacks '^frames.*;usleep' ";$START_UP;main;signalled;interrupted_leaf;[^;]*;on_signal;usleep"
}

# bats test_tags=arm64:4k
@test "waits name their files, and system calls and page faults are told from computing" {
	in_lab_once record_frames
	assert_files_named
	assert_kernel_time_told_apart
}

# The hog stands still until the last workload, which then has to share its CPU.
record_blame() {
	spawn taskset 1 "$WORKLOADS/wakers" compute 1000000
	echo $! >hog
	kill -STOP $!
	iptbpf record --no-decode -- bash -ec '
		for kind in tcp udp fault crash timer; do ln -s "$0" $kind; ./$kind $kind; rm $kind; done
		kill -CONT $(<hog)
		taskset 1 "$0" compute 60' "$WORKLOADS/wakers" 2>log
}

# bats test_tags=arm64:16k
@test "senders on loopback, page faults, a crash and timers are told apart as wakers" {
	in_lab_once record_blame
	assert_intact iptbpf.data
	refute_contains "$(<log)" warning
	assert_woken_by_backend tcp "write < send_reply < run_backend"
	assert_woken_by_backend udp "write < send_reply < run_backend"
	assert_woken_by_backend fault "touch_page < run_backend"
	assert_only_waker crash backend
	assert_woken_by_timers
}

# bats test_tags=arm64:16k
@test "a runnable time is blamed on the threads that had the CPU" {
	in_lab_once record_blame
	assert_hog_is_occupant
}

record_with_perf() {
	perf record -q -N -e cpu-clock -F 300 --call-graph dwarf -- sh -ec \
		'for kind in "" -bare -signed; do "$WORKLOADS/frames$kind" 300; done'
	read_stacks perf.data 2>log
}

@test "perf's stack dumps unwind alike, as far as they reach" {
	LAB_BRING=perf in_lab record_with_perf
	for program in frames frames-bare frames-signed; do assert_frames $program '.incomplete stack.'; done
}
