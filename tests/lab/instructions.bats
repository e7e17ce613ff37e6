#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# A recording holds the very instructions that a ptrace stepper sees.

load ../support/lab

record_and_step() {
	local same=(env -i setarch "$(uname -m)" -R) program=("$WORKLOADS/counts-static" fib 10)

	# On one CPU, since waking the other at every step takes milliseconds on a busy host.
	taskset 1 "${same[@]}" "$WORKLOADS/plain-stepper" stepped "${program[@]}"
	"${same[@]}" "$IPTBPF" record --pt=on --no-decode --mode="$1" -- "${program[@]}"
}

assert_as_stepped() {
	LAB_BRING='env setarch' in_lab record_and_step "$1"
	"$IPTBPF" decode --format=insns iptbpf.data | awk '!/^#/ { print $4 }' >decoded
	assert_between "$(wc -l <stepped)" 10000 1000000
	cmp stepped decoded
}

# bats test_tags=only:oldest
@test "with a buffer for each CPU, the addresses are those of a plain stepper" {
	assert_as_stepped cpu
}

# bats test_tags=only:newest
@test "with a buffer for each thread, the addresses are those of a plain stepper" {
	assert_as_stepped thread
}
