#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# shellcheck disable=SC2154 # bats and the helpers set output, stderr, target and recorder.
# Resident and circular sessions, without PT.

load ../support/helpers
load ../support/snapshots

setup() {
	require_root
	common_setup
	name=test-$$
	spawn "$WORKLOADS/counts" forever
	busy=$!
}

teardown() {
	ctl -q reset 2>/dev/null || true
	common_teardown
}

ctl() {
	"$IPTBPF" ctl --name "$name" "$@" 3>&-
}

status_of() {
	ctl status --json | jq -r "$1"
}

status_is() {
	[[ $(status_of "$1") == true ]]
}

wait_for_more_samples() {
	wait_until status_is ".samples > $(status_of .samples) + 20"
}

@test "the time between init and start counts as no wait" {
	spawn sleep 1000
	sleeper=$!
	ctl init --pt=off --no-wait-stacks -p "$busy,$sleeper"
	sleep 0.5
	began=$EPOCHREALTIME
	ctl start
	kill "$sleeper"
	wait "$sleeper" || true
	most_ns=$(((${EPOCHREALTIME/[.,]/} - ${began/[.,]/}) * 1000))
	ctl reset
	assert_between "$("$IPTBPF" report --format=json --pid "$sleeper" | jq .waiting_ns)" 1 "$most_ns"
}

# A goroutine's wait from before the snapshot would be dropped, as one that spans a stop.
@test "a circular dump begins with its run, and not in the time before" {
	ctl init --pt=off --circular -p "$busy" start dump reset
	assert_equal "$(record_times iptbpf.data/snapshot-1 start)" "$(record_times iptbpf.data/snapshot-1 restart)"
}

@test "actions run in one call or in several, and a wrong one is refused with the reason" {
	assert_refused 1 "no session named '$name'" ctl start
	ctl init --pt=off -p "$busy"
	assert_equal "$(status_of .state)" configured
	assert_refused 1 "tracing is not on" ctl stop
	assert_refused 1 "a session named '$name' exists already" ctl init --pt=off -o other -p "$busy"
	[[ ! -e other ]]
	assert_equal "$(status_of .samples)" 0

	ctl start
	assert_equal "$(status_of .state)" running
	assert_refused 1 "tracing is on already" ctl start
	assert_refused 1 "this session has none" ctl stop -t "$busy"
	assert_refused 2 "only at 'init'" ctl start --circular
	wait_for_more_samples
	run -0 ctl stop start stop dump status reset
	assert_contains "$output" "configured"
	assert_refused 1 "no session named" ctl status
	assert_between "$(summary_of iptbpf.data/snapshot-1 samples)" 20 100000
	assert_equal "$(summary_of iptbpf.data samples)" 0
}

@test "streaming dumps give each sample once, with its names" {
	ctl init --pt=off -p "$busy" start
	for _ in 1 2 3; do
		wait_for_more_samples
		ctl dump
	done
	ctl stop
	total=$(status_of .samples)
	ctl reset

	for recording in iptbpf.data/snapshot-{1,2,3} iptbpf.data; do
		records_of "$recording" sample | grep cause=timer || true
	done >samples
	assert_equal "$(sort -u samples | wc -l)" "$total"
	assert_equal "$(wc -l <samples)" "$total"
	assert_between "$(function_total iptbpf.data/snapshot-3 fib samples)" 10 100000
}

@test "no sample of one run lands in the next" {
	ctl init --pt=off -F 10000 -p "$busy"
	for _ in {1..8}; do
		ctl start
		wait_for_more_samples
		ctl stop dump
	done
	for n in {1..7}; do
		stopped=$(record_times iptbpf.data/snapshot-"$n" end)
		next=$(record_times iptbpf.data/snapshot-$((n + 1)) sample | sed -n 1p)
		((stopped > 0 && next > stopped))
	done
}

@test "status has LLDB's keys, and follows the target's stops" {
	ctl init --pt=off -p "$busy" start
	assert_equal "$(status_of '.tracedThreads[].tid')" "$busy"
	assert_equal "$(status_of '[.processBinaryData, .tracedThreads[0].binaryData] | tojson')" "[[],[]]"
	assert_equal "$(status_of '[.usingCgroupFiltering, .lost_records, (.warnings | length)] | @csv')" false,0,0
	kill -STOP "$busy"
	wait_until status_is '.state == "paused"'
	kill -CONT "$busy"
	wait_until status_is '.state == "running"'
	kill "$busy"
	wait_until status_is '.state == "configured"'
}

@test "only root and the owner are admitted" {
	ctl init --pt=off -p "$busy"
	program=$(mktemp)
	install -m 755 "$IPTBPF" "$program"
	assert_refused 1 "admits only its owner and root" as_nobody "$program" ctl --name "$name" start
	assert_equal "$(status_of .state)" configured
	ctl reset

	SUDO_UID=65534 SUDO_GID=65534 ctl init --pt=off -p "$busy"
	as_nobody "$program" ctl --name "$name" start
	rm "$program"
	assert_equal "$(status_of .state)" running
}

@test "a running record answers ctl and SIGUSR2" {
	start_recorder record --name "$name" --pt=off --circular --no-decode -p "$busy"
	wait_for_more_samples
	ctl dump
	kill -USR2 "$recorder"
	wait_until status_is '.snapshots == 2'
	ctl reset
	wait "$recorder"
	for recording in iptbpf.data/snapshot-{1,2} iptbpf.data; do
		assert_between "$(function_total "$recording" fib samples)" 10 100000
	done
}

@test "a circular session forgets old samples, but not names" {
	ctl init --pt=off --circular --history-size 256K -F 10000 -p "$busy" start
	wait_until status_is '.samples > 5000'
	ctl dump
	assert_between "$(stat -c %s iptbpf.data/snapshot-1/trace.fxt)" 100000 270000
	assert_between "$(function_total iptbpf.data/snapshot-1 main samples)" 100 4000
	assert_equal "$(function_total iptbpf.data/snapshot-1 main samples)" \
		"$(summary_of iptbpf.data/snapshot-1 samples)"
}

@test "a killed session does not block its name" {
	ctl init --pt=off -p "$busy" start
	kill -KILL "$(status_of .pid)"
	wait_until ctl init --pt=off -p "$busy"
	assert_equal "$(status_of .state)" configured
	[[ -s iptbpf.data.old/trace.fxt ]]
}

has_pt_bytes() {
	ctl status --json | jq -e '.bytes > 0' >/dev/null
}

@test "a stepped session refuses a dump while it runs and a second start, and loses nothing by it" {
	start_recorder record --pt=step --no-decode --name "$name" -p "$busy"
	assert_refused 1 "cannot be dumped while it runs" ctl dump
	wait_until has_pt_bytes
	ctl stop dump
	assert_refused 1 "cannot be started twice" ctl start
	stop_recorder
	assert_runs_on "$busy"
	assert_intact iptbpf.data/snapshot-1
	assert_between "$(calls_of iptbpf.data/snapshot-1 fib)" 1 1000000000
}
