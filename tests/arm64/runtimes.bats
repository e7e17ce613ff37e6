#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# shellcheck disable=SC2016 # The guest's shells expand their own variables.
# Debian's own programs, Python and Go.

load ../support/arm64
load ../support/calls
load ../support/go

SCRIPT=$ROOT/tests/workloads/arm64/interpreted.py

# files_of_python PREFIX VERSION: the least with which it starts.
files_of_python() {
	echo "$1/bin/python$2" "$1/lib/python$2"/{os,encodings/{__init__,aliases,utf_8}}.py
}

record_debian() {
	seq 30000 | rev >input
	iptbpf record --no-decode -F 200 -- bash -ec 'sort --parallel=1 -g -o /dev/null input
		python3.11 -IS "$0" fork' "$1" 2>log
}

use_debian_recording() {
	local ctypes=/usr/lib/python3.11/lib-dynload/_ctypes.cpython-311-aarch64-linux-gnu.so

	LAB_BRING="sort $(files_of_python /usr 3.11) $ctypes $SCRIPT" in_lab_once record_debian "$SCRIPT"
}

# assert_python_frames THREAD
assert_python_frames() {
	read_stacks
	assert_stacks "^$1;.*(sorted|list_sort|PyList_Sort|;encode)" "^$1;.*;<module>;main;(fork;in_child;)?encode"
	read_stacks --weight=blocked
	assert_stacks "^$1;.*__libc_start_main;.*nanosleep" "^$1;.*;<module>;main;(fork;)?rest;.*nanosleep"
}

# bats test_tags=arm64:4k
@test "97% of the stacks of Debian's sort and python3 are whole" {
	use_debian_recording
	read_stacks
	for program in sort python3.11; do
		all=$(weight_of "^$program;") cut=$(weight_of "^$program;\\[incomplete")
		echo "# $program: $((all - cut)) of $all stacks are whole" >&3
		assert_between "$all" 100 100000
		assert_between "$cut" 0 $((all * 3 / 100))
		assert_between "$(weight_of "^$program;([^;]*;)?__libc_start_main;")" $((all * 8 / 10)) "$all"
	done
}

# bats test_tags=arm64:4k
@test "Python's frames are in them, and a forked child has its own and not another thread's" {
	use_debian_recording
	assert_python_frames python3.11
	read_stacks
	assert_between "$(weight_of ';<module>;main;fork;in_child;encode')" 20 100000
	assert_equal "$(weight_of "__libc_start_main;.*;parked")" 0
}

record_pythons() {
	iptbpf record --no-decode -F 200 -- sh -ec 'for python; do $python -IS "$0"; done' "$@" 2>log
}

@test "so are those of later Pythons" {
	for version in 3.12 3.13 3.14; do
		require_conda --no-deps --platform linux-aarch64 python=$version
		files+=" $(files_of_python "$conda" $version)" pythons+=("$conda/bin/python$version")
	done
	LAB_BRING="$files $SCRIPT" in_lab record_pythons "$SCRIPT" "${pythons[@]}"
	for python in "${pythons[@]}"; do assert_python_frames "${python##*/}"; done
}

# attach_to COMMAND OPTION...: the program waits until the recorder has read it.
attach_to() {
	# shellcheck disable=SC2086 # a program and its arguments
	start_target $1
	start_recorder record --no-decode -p "$target" "${@:2}" 2>>log
	release_target
	wait "$recorder"
}

record_go() {
	iptbpf record --no-decode -F 0 -o calls --calls main.t_request,main.t_sleep --overhead 100 -- ./go-calls 2>log
	attach_to './go-stacks vdso inline growth growth' -F 300
	attach_to './go-waits sleep mutex pipe syscall' -F 100 -o waits --trigger main.handle \
		--slower-than 20ms --stuck-after 1h --snapshots 20 --overhead 100
}

# assert_cause N CONDITION: one of the causes of the Nth slow call meets it.
assert_cause() {
	jq -e ".slow_calls | sort_by(.begin_ns)[$1] | any(.causes[]; $2)" report.json ||
		fail "no cause with $2 in: $(jq -c '.slow_calls[].causes' report.json)"
}

check_go() {
	local name repeat=';runtime.goexit;main.main.[a-z0-9]*;main.repeat'

	for name in go-calls go-stacks go-waits; do GOARCH=arm64 build_go $name $name -ldflags '-s -w'; done
	in_lab record_go
	assert_equal "$(calls_of calls main.t_request) $(calls_of calls main.t_sleep)" "40 40"
	read_stacks
	assert_stacks 'main.withInlined' "$repeat;main.withInlined"
	assert_stacks ';time.[Nn]ow' "$repeat;(main.inVdso;)?time.Now"
	assert_stacks ';runtime.copystack' ';runtime.goexit;.*;runtime.morestack;runtime.newstack;runtime.copystack'
	"$IPTBPF" report --format=json waits >report.json
	assert_cause 0 '.reason == "sleep" and .by.device == "timer" and any(.stack[]; . == "main.nap")'
	assert_cause 1 '.by.fiber.function == "main.holdLock"'
	assert_cause 2 '.reason == "IO wait" and .by.device == "poller"'
	assert_cause 3 '.kind == "blocked" and .system_call == "nanosleep"'
}

# bats test_tags=arm64:4k
@test "a stripped Go program has its counts, its stacks also as they grow, and its goroutines' waits" {
	use_go old
	check_go
}

@test "so has one of the new Go" {
	use_go new
	check_go
}

check_panics() {
	GOARCH=arm64 build_go go-panics go-panics -ldflags '-s -w'
	in_lab record_panics 2s
	assert_only_hanging_calls_are_stuck
}

@test "a goroutine's call is stuck if it hangs, and not after a panic" {
	use_go old
	check_panics
}

@test "in the new Go too" {
	use_go new
	check_panics
}
