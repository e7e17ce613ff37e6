#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# What is arm64's own. The guest records, and the host's x86-64 build decodes and checks.

load ../support/lab
load ../support/folded

START_UP='_start;__libc_start_main;libc'

teardown() {
	common_teardown
	[[ ! -e log ]] || cat log
}

refusals() {
	! iptbpf record --pt=on -- true 2>on || false
	! iptbpf record --pt=step -- true 2>step || false
	! iptbpf decode --engine=libipt 2>engine || false
	grep KernelPageSize /proc/self/smaps | head -1 >page
}

# bats test_tags=arm64:16k
@test "PT, stepping and libipt are refused, each with its reason" {
	in_lab refusals
	assert_contains "$(<on)" "no Intel PT: this is an arm64 CPU; leave out --pt=on"
	refute_contains "$(<on)" step
	assert_contains "$(<step)" "no stepping: it needs x86-64, and this is arm64; leave out"
	assert_contains "$(<engine)" "this build has no libipt"
	[[ ! -e iptbpf.data ]]
	assert_contains "$(<page)" " $([[ $LAB_KERNEL == *-16k ]] && echo 16 || echo 4) kB"
}

record_frames() {
	grep -qw paca /proc/cpuinfo
	# shellcheck disable=SC2016
	iptbpf record --no-decode -F 500 -- sh -c \
		'for kind in "" -bare -signed; do "$WORKLOADS/frames$kind" 300; done' 2>log
}

# bats test_tags=arm64:16k
@test "leaves, signals, the vDSO and coroutines unwind: with frame pointers, without, and signed" {
	in_lab record_frames
	assert_intact iptbpf.data
	read_stacks
	for program in frames frames-bare frames-signed; do
		main="^$program;$START_UP;main" work='work;leaf [0-9]'
		assert_stacks "^$program;.*main;(work;)?leaf " "$main;$work"
		assert_stacks "^$program;.*on_signal;.*leaf " \
			"$main;signalled;interrupted_leaf;[^;]*;on_signal;$work"
		assert_stacks "^$program;.*clock_gettime" "$main;in_vdso;clock_gettime"
		assert_stacks "^$program;.*in_coroutine.*leaf " "^$program;[^;[]*;in_coroutine;$work"
		assert_stacks "^$program;.*in_thread.*leaf " "^$program;libc;libc;in_thread;$work"
	done
	read_stacks --weight=blocked
	assert_stacks ';usleep' ";$START_UP;main;signalled;interrupted_leaf;[^;]*;on_signal;usleep"
}

record_sort_and_python() {
	seq 30000 | rev >input
	iptbpf record --no-decode -o sort -F 200 -- sort --parallel=1 -g -o /dev/null input 2>log
	iptbpf record --no-decode -o python -F 200 -- python3 -IS -c '
import time
def encode(n): return sorted(map(repr, map(str, range(n))))
def rest(): time.sleep(0.05)
def main():
    for n in range(700): encode(n)
    rest()
main()' 2>>log
}

# bats test_tags=arm64:4k
@test "97% of the stacks of Debian's sort and python3 are whole, and Python's frames are in them" {
	LAB_BRING="sort python3 /usr/lib/python3.11/encodings" in_lab record_sort_and_python
	for recording in sort python; do
		samples=$(summary_of $recording samples)
		echo "# $recording: $(summary_of $recording whole_stacks) of $samples stacks are whole" >&3
		assert_between "$samples" 100 100000
		assert_between $((100 * $(summary_of $recording whole_stacks) / samples)) 97 100
		assert_between "$(function_total $recording __libc_start_main samples)" $((samples * 8 / 10)) "$samples"
	done
	read_stacks python
	assert_stacks 'sorted|list_sort|PyList_Sort|;encode' ';<module>;main;encode'
	read_stacks python --weight=blocked
	assert_stacks nanosleep ';<module>;main;rest;.*nanosleep'
}

VIEWS=('decode --format=summary' 'decode --format=sideband' 'decode --format=calls' 'decode -o -'
	'report --format=folded' 'report --format=json' 'report --format=waits')

# decode_all FOLDER VIEW...: a file for each view of each recording.
decode_all() {
	local recording view

	mkdir "$1"
	for recording in recordings/*; do
		for view in "${@:2}"; do
			# shellcheck disable=SC2086 # a command and its options
			"$IPTBPF" $view "$recording" >"$1/${recording#*/} $view" 2>&1 || echo $? >>"$1/failed"
		done
	done
}

# bats test_tags=arm64:16k
@test "recordings of either architecture, and their PT, decode as on x86-64" {
	cp -r "$ROOT/tests/recordings" .
	in_lab decode_all there "${VIEWS[@]}"
	decode_all here "${VIEWS[@]}"
	diff -r here there
	assert_equal "$(jq -r .architecture there/*summary | sort -u | xargs)" "aarch64 x86_64"
	assert_between "$(jq .instructions there/version-1*summary)" 1 1000000
}

record_machine() {
	start_target "$WORKLOADS/counts" forever
	start_recorder system-wide --no-decode -F 200 2>log
	release_target
	wait_until has_samples
	iptbpf ctl stop
	iptbpf ctl status --json >stopped
	stop_recorder
}

has_samples() {
	[[ $(iptbpf ctl status --json) =~ \"samples\":\ [0-9]{3} ]]
}

@test "system-wide records, and ctl stops it" {
	in_lab record_machine
	assert_equal "$(jq -r .state stopped)" stopped
	assert_equal "$(summary_of iptbpf.data architecture)" '"aarch64"'
	read_stacks
	assert_stacks ';fib' "^counts;$START_UP;main;run_forever;fib"
}
