#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# shellcheck disable=SC2154 # the helpers set target and recorder.
# The kernel's AUX pause. The recorder is stopped during each hit, so its freezer cannot help.

load ../support/lab
load ../support/snapshots

has_served() {
	[[ $(wc -l <served) == "$1" ]]
}

# hit_behind_the_recorders_back COMMAND OPTION...: four requests on CPU 1, which is theirs alone.
# The recorder goes on after each but the third.
hit_behind_the_recorders_back() {
	taskset -p 1 $$
	start_target taskset 2 "$WORKLOADS/aftermath" >served
	start_recorder "$@" --no-decode -F 9 --no-wait-stacks -p "$target" --config psb_period=0 \
		--trigger request --slower-than 100ms --snapshots 4 2>log
	release_target
	for round in 1 2 3 4; do
		kill -STOP "$recorder"
		wait_until has_state "$recorder" T
		kill -USR1 "$target"
		wait_until has_served $round
		((round != 3)) || continue
		kill -CONT "$recorder"
		wait_until grep -q "snapshot-$round: " log
	done
	wait "$recorder"
	grep -c "iptbpf $recorder pauses PT" /sys/kernel/tracing/trace >own-pauses || true
}

assert_paused_and_resumed() {
	assert_equal "$(<own-pauses)" 4
	assert_equal "$(calls_of iptbpf.data/snapshot-1 step)" 25
	assert_between "$(function_total iptbpf.data/snapshot-1 request max_ns)" 200000000 60000000000
	assert_equal "$(calls_of iptbpf.data/snapshot-2 step)" 50
	assert_equal "$(calls_of iptbpf.data/snapshot-2 aftermath)" 0
	assert_equal "$(summary_of iptbpf.data/snapshot-2 errors)" 0
	# The one gap lasts from the first hit to the resume, which the second call's entry ensures.
	assert_equal "$(records_of iptbpf.data/snapshot-2 gap | wc -l)" 1
	local first_freeze second_entry
	first_freeze=$(records_of iptbpf.data/snapshot-1 trigger | field_of frozen_ns)
	second_entry=$(records_of iptbpf.data/snapshot-2 trigger | field_of begin_ns)
	assert_between "$(record_times iptbpf.data/snapshot-2 gap)" \
		"$(record_times iptbpf.data/snapshot-1 trigger)" "$first_freeze"
	assert_between "$(records_of iptbpf.data/snapshot-2 gap | field_of end_ns)" \
		"$first_freeze" "$second_entry"
	# The fourth call ran while the third had the buffer paused, and no freeze had come yet.
	assert_equal "$(calls_of iptbpf.data/snapshot-4 step)" 75
	assert_equal "$(records_of iptbpf.data/snapshot-3 gap | wc -l)" 2
	assert_between "$(record_times iptbpf.data/snapshot-4 gap | sed -n 3p)" \
		"$(record_times iptbpf.data/snapshot-3 trigger)" \
		"$(records_of iptbpf.data/snapshot-4 trigger | field_of begin_ns)"
	assert_equal "$(records_of iptbpf.data/snapshot-4 gap | field_of end_ns | sed -n 3p)" \
		"$(record_times iptbpf.data/snapshot-4 trigger)"
}

# bats test_tags=only:newest
@test "a hit pauses its thread's buffer in the kernel, and the next call resumes it" {
	lab_only "needs a kernel with the AUX pause"
	in_lab hit_behind_the_recorders_back record --mode=thread
	assert_paused_and_resumed
}

# bats test_tags=only:newest
@test "under system-wide, a hit pauses its CPU's buffer" {
	lab_only "needs a kernel with the AUX pause"
	in_lab hit_behind_the_recorders_back system-wide -C 1
	assert_paused_and_resumed
}

# bats test_tags=only:oldest
@test "a kernel without the AUX pause traces on until the freeze" {
	lab_only "needs a kernel without the AUX pause"
	in_lab hit_behind_the_recorders_back record --mode=thread
	assert_equal "$(calls_of iptbpf.data/snapshot-2 step)" 50
	assert_equal "$(calls_of iptbpf.data/snapshot-2 aftermath)" 2
}
