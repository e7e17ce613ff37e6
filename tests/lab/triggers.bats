#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# shellcheck disable=SC2154 # the helpers set target and recorder.
# The flight recorder with PT.

load ../support/lab
load ../support/snapshots

# catch_slow_requests SLOW_MS THRESHOLD OPTION...
catch_slow_requests() {
	start_target "$WORKLOADS/server" "$1" 40
	start_recorder record --no-decode -F 99 -p "$target" --trigger handle_request \
		--slower-than "$2" "${@:3}" 2>log
	release_target
	wait "$recorder"
}

# bats test_tags=each-kernel
@test "three slow requests give three snapshots, with exact calls under the right callers" {
	in_lab catch_slow_requests 1000 800ms
	assert_equal "$(snapshot_count)" 3
	assert_contains "$(<log)" "40 calls of handle_request"
	for n in 1 2 3; do
		assert_equal "$(summary_of iptbpf.data/snapshot-$n errors)" 0
		assert_contains "$(explanation_of iptbpf.data/snapshot-$n)" "main > serve"
	done
	assert_equal "$(calls_of iptbpf.data/snapshot-1 compress_body)" 1
	assert_equal "$(calls_of iptbpf.data/snapshot-3 retry_backend)" 1
	explanation_of iptbpf.data/snapshot-1 | grep 'computed.*compress_body'
	explanation_of iptbpf.data/snapshot-2 | grep -z 'blocked.*cache_lookup.*futex.*flusher'
	# The trace began in the middle of a read, yet every stack reaches main.
	"$IPTBPF" report --format=folded iptbpf.data/snapshot-1 >stacks
	assert_every_line ';main;serve;handle_request' grep handle_request stacks
}

# bats test_tags=only:newest
@test "a buffer that does not reach the call's start says how large it should be" {
	in_lab catch_slow_requests 2000 800ms --snapshots 1 --buffer-size 8K --config psb_period=0
	grep -E 'snapshot-1 lacks the first .* use --buffer-size=[0-9]+[KM]' log
	"$IPTBPF" report --format=folded iptbpf.data/snapshot-1 | grep ';main;serve;handle_request;compress_body'
}

crash() {
	ulimit -c 0
	start_target "$WORKLOADS/trigger-tricks" crash
	start_recorder record --no-decode -F 0 --mode="$1" -o "$1" -p "$target" --trigger-signal SEGV
	release_target
	wait "$recorder"
}

# bats test_tags=only:oldest
@test "a crash's snapshot ends with the instructions that led to it" {
	for mode in cpu thread; do
		in_lab crash $mode
		assert_equal "$(calls_of $mode/snapshot-1 scribble)" 1
		"$IPTBPF" decode --format=insns $mode/snapshot-1 | grep -v '^#' | tail -1 | grep 'call.*scribble'
	done
}

# shellcheck disable=SC2016 # for the inner shell, whose arguments must not give the file away
outrun_recorder() {
	iptbpf system-wide --pt=off --no-decode -F 0 --no-wait-stacks --trigger cloned@trigger-shapes \
		-- sh -c 'kill -STOP $PPID; "$WORKLOADS/trigger-shapes" cloned; kill -CONT $PPID' 2>log
}

# bats test_tags=only:newest
@test "under system-wide, a target that is over before the recorder hears of it is owned up to" {
	in_lab outrun_recorder
	assert_contains "$(<log)" "cloned was without its probes 1 time"
}
