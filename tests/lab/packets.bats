#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# The forms that a CPU may choose for its packets, and the loss of packets inside it.

load ../support/branches

# with_model PARAMETER... -- COMMAND...: with those parameters on.
with_model() {
	while [[ $1 != -- ]]; do
		ptsim_set "$1" 1
		shift
	done
	"${@:2}"
}

# on_one_cpu COMMAND...: a trace that is divided between CPUs may be too short for a second PSB.
on_one_cpu() {
	taskset -p 1 $$
	"$@"
}

# packets_in RECORDING: their names, on one line, without padding and time.
packets_in() {
	"$IPTBPF" decode --format=packets "$1" >packets
	grep -oE ' (tnt|tip|fup|psb|tsc|mode)[a-z0-9.]*' packets | xargs
}

# bats test_tags=only:oldest
@test "a PSB header that has its address before its time loses nothing, without MTC and CYC" {
	in_lab on_one_cpu record_branches --config mtc=off,cyc=off,retc=off,psb_period=0
	assert_contains "$(packets_in iptbpf.data)" "fup tsc psbend"
	assert_exact iptbpf.data
	assert_equal "$(summary_of iptbpf.data gaps)" 0
}

# bats test_tags=only:newest
@test "long TNT packets" {
	lab_only "it changes the model"
	in_lab with_model long_tnt -- record_branches
	assert_contains "$(packets_in iptbpf.data)" "tnt.64 tnt.64"
	assert_exact iptbpf.data
}

# bats test_tags=only:oldest
@test "deferred TIPs, behind short and long TNT packets" {
	lab_only "it changes the model"
	in_lab with_model defer_tips -- record_branches -o short
	in_lab with_model defer_tips long_tnt -- record_branches -o long
	assert_contains "$(packets_in long)" "tnt.64 tip tip tip"
	assert_exact short
	assert_exact long
}

@test "each overflow is a gap, and only what ran during it is missing" {
	lab_only "it changes the model"
	in_lab with_overflows record_branches
	for engine in auto libipt; do
		addresses_of iptbpf.data --engine=$engine >decoded
		assert_stepped_but_lost decoded
		assert_equal "$(summary_of iptbpf.data gaps --engine=$engine)" "$(<overflows)"
		assert_equal "$(summary_of iptbpf.data errors --engine=$engine)" 0
	done
}

@test "a filter's range is left by every kind of branch, with an address or without" {
	in_lab record_branches --filter "$(range_of hot)@$WORKLOADS/branches"
	assert_exact iptbpf.data "$(range_of hot)"
}
