#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# shellcheck disable=SC2154 # bats sets $stderr, and the helpers $target.
# Which waits get a stack, what it says, and how reports count those that got none.

load ../support/helpers
load ../support/waits

setup() {
	require_root
	common_setup
}

# On a busy host, a few waits may be among those that the report counts as having no stack.
@test "beside two chatty threads, each function's waiting is within 5% of the workload's own clock" {
	record_waiter chatter 100
	assert_contains "$(<log)" "nothing lost"
	assert_long_waits_have_stacks 100
	"$IPTBPF" report --format=json >report.json
	while read -r name ns _; do
		assert_between "$(jq ".functions[] | select(.name == \"$name\") | .blocked_ns + .runnable_ns" report.json)" \
			$((ns * 95 / 100 - $(jq .no_stack_ns report.json))) $((ns * 105 / 100))
	done <truth
	jq -e '.no_stack_ns < .waiting_ns / 20 and .estimated_ns > 0' report.json
}

# The stacks of all 10,000 waits would fill the ring twice over, and their switches take a quarter.
@test "while the recorder is behind, long waits are sampled too, and all are still timed" {
	start_target "$WORKLOADS/waiter" pool 250
	start_recorder record --pt=off --no-decode -F 0 --ring-size=16M -p "$target" 2>log
	kill -STOP "$recorder"
	release_target
	wait "$target"
	kill -CONT "$recorder"
	wait "$recorder"
	passed_over=$(sed -nE 's/.*; nothing lost but the stacks of ([0-9,]+) waits.*/\1/p' log | tr -d ,)
	assert_between "$passed_over" 5000 10000
	assert_contains "$(<log)" "only a sample of the long waits"
	"$IPTBPF" report --format=json | jq -e '.lost_records == 0 and .waiting_ns > 19e9 and .estimated_ns > 1e9'
}

@test "a stack that recurs is written once" {
	"$IPTBPF" record --pt=off --no-decode -F 0 -- "$WORKLOADS/waiter" chatter 2 >truth 2>log
	# The outermost frame of the main thread's stacks, as the file's little-endian words have it.
	outermost=$(records_of iptbpf.data sample | grep -m1 'system_call=clock_nanosleep' | sed 's/.*,0x//')
	assert_between "$(records_of iptbpf.data sample | grep -c ",0x$outermost$")" 60 1000
	assert_between "$(od -An -v -tx8 -w8 iptbpf.data/trace.fxt | grep -c "0$outermost$")" 3 50
}

@test "attaching to a deadlock gives each thread's stack and its whole wait, and wakes neither" {
	start_deadlock
	before=$(grep -h ctxt_switches /proc/"$target"/task/*/status)
	run -0 --separate-stderr "$IPTBPF" record --pt=off -p "$target" --duration 300ms --no-decode
	assert_equal "$(grep -h ctxt_switches /proc/"$target"/task/*/status)" "$before"
	assert_contains "$stderr" "0 samples, 0 switches, 2 threads waiting throughout; nothing lost"
	assert_deadlock_shown iptbpf.data
	# It lasts from the first stack to the end of the switches, and no longer.
	first=$(records_of iptbpf.data sample | grep -m1 " tid=$target " | cut -d' ' -f1 | tr -d .)
	last=$(records_of iptbpf.data end | field_of switches_until_ns)
	assert_equal "$(function_total iptbpf.data transfer blocked_ns)" $((last - 10#$first))

	assert_contains "$("$IPTBPF" report)" "No thread was seen to run; --format=waits"
	assert_equal "$("$IPTBPF" report --format=waits | grep -cE '^    (transfer|audit)$|nothing yet$')" 4

	require_perfetto
	"$IPTBPF" decode -q iptbpf.data
	run -0 assert_perfetto_loads iptbpf.data/timeline.fxt "select count(*) from slice where name like 'blocked on %futex%'"
	assert_equal "$output" 2
}

@test "the time for which a session is stopped counts as no wait" {
	start_deadlock
	start_recorder record --pt=off --no-decode --name "test-$$" -p "$target" 2>log
	"$IPTBPF" ctl --name "test-$$" stop
	sleep 0.2
	"$IPTBPF" ctl --name "test-$$" start
	stop_recorder
	stacks=$(records_of iptbpf.data sample | grep " tid=$target " | cut -d' ' -f1 | tr -d .)
	first=$(sed -n 1p <<<"$stacks") again=$(sed -n 3p <<<"$stacks")
	stopped=$(records_of iptbpf.data restart | tail -1 | field_of begin_ns)
	last=$(records_of iptbpf.data end | field_of switches_until_ns)
	assert_between $((10#$again - stopped)) 200000000 100000000000
	assert_equal "$(function_total iptbpf.data transfer blocked_ns)" $((stopped - 10#$first + last - 10#$again))
}

@test "a dump has the stacks of waits that began before its history" {
	start_deadlock
	stuck=$target
	start_target "$WORKLOADS/ping-pong" 50000
	start_recorder record --pt=off --no-decode --circular --history-size=1M --name "test-$$" \
		-p "$stuck,$target" 2>log
	release_target
	wait "$target"
	"$IPTBPF" ctl --name "test-$$" dump
	stop_recorder
	# The history has wrapped, so the stacks from the recorder's start are gone.
	assert_equal "$(records_of iptbpf.data/snapshot-1 sample | grep -c " pid=$stuck ")" 2
	begin=$(records_of iptbpf.data/snapshot-1 start | cut -d' ' -f1 | tr -d .)
	end=$(records_of iptbpf.data/snapshot-1 end | field_of switches_until_ns)
	for name in transfer audit; do
		assert_equal "$(function_total iptbpf.data/snapshot-1 $name blocked_ns)" $((end - 10#$begin))
	done
}

@test "a wait names its system call, and its socket, pipe or path" {
	record_waiter files .
	assert_files_named
}

@test "a path leads through mounts, and one that is too long says that it was cut" {
	mkdir -p mounted "$(printf 'deep/%.0s' {1..30})"
	export -f record_waiter
	unshare -m bash -c 'mount -t tmpfs none mounted && record_waiter files mounted'
	assert_files_named
	record_waiter files "$(printf 'deep/%.0s' {1..30})"
	assert_contains "$(records_of iptbpf.data sample)" ' file=".../deep/deep/'
}

@test "system calls and page faults are told from computing" {
	record_waiter kernel 100
	assert_kernel_time_told_apart
	"$IPTBPF" report | grep -E '^Of the running time, [1-9][0-9.]+% is in system calls and [1-9][0-9.]+% in page faults'
}

@test "every format says how much of the waiting has no stack" {
	"$IPTBPF" record -q --pt=off --no-decode --no-wait-stacks -- sleep 0.1
	remark='of blocked time, 100.0% has no stack.'
	run -0 "$IPTBPF" report --weight=blocked
	assert_contains "${lines[0]}" ", 0% of the blocked time with whole stacks."
	assert_contains "${lines[1]}" "$remark"
	assert_contains "$("$IPTBPF" report --weight=blocked --format=svg)" "$remark"
	"$IPTBPF" report -q --weight=blocked --format=pprof -o profile.gz
	assert_contains "$(gunzip <profile.gz | tr -d '\0')" "$remark"
	run -0 --separate-stderr "$IPTBPF" report --weight=blocked --format=folded
	assert_contains "$stderr" "$remark"
	"$IPTBPF" report --format=json | jq -e '.no_stack_ns == .waiting_ns and .waiting_ns >= 90000000'
}
