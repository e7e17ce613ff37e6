#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# What arm64 lacks, the whole machine, and recordings that travel.

load ../support/arm64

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

has_samples() {
	[[ $(iptbpf ctl status --json) =~ \"samples\":\ [0-9]{3} ]]
}

record_machine() {
	start_target "$WORKLOADS/counts" forever
	echo "$target" >pid
	start_recorder system-wide --no-decode -F 200 2>log
	release_target
	wait_until has_samples
	bpftool -j map dump name iptbpf_procs >map.json
	iptbpf ctl stop
	iptbpf ctl status --json >stopped
	stop_recorder
}

# bats test_tags=arm64:16k
@test "system-wide records, and ctl stops it" {
	LAB_BRING=bpftool in_lab_once record_machine
	assert_intact iptbpf.data
	assert_equal "$(jq -r .state stopped)" configured
	assert_equal "$(summary_of iptbpf.data samples)" "$(jq .samples stopped)"
	assert_equal "$(summary_of iptbpf.data architecture)" '"aarch64"'
	read_stacks
	assert_stacks ';fib' "^counts;$START_UP;main;run_forever;fib"
}

# bats test_tags=arm64:16k
@test "iptbpf_procs has the physical address of a process's root page table" {
	LAB_BRING=bpftool in_lab_once record_machine
	table=$(($(jq -er "[.. | objects | select(.key == $(<pid)).value][0].cr3" map.json)))
	# The guest's 2 GiB begin at 1 GiB.
	assert_between "$table" $((1 << 30)) $((3 << 30))
	assert_equal "$table" $(($(records_of iptbpf.data task | grep " pid=$(<pid) " | field_of cr3)))
}
