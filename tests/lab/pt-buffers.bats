#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# shellcheck disable=SC2154 # The helpers set variables.
# Streaming and circular buffers, and their limits. fib(12) makes 465 calls.

load ../support/puppets

# A stopped recorder cannot drain. `ctl status` returns only once it has run again, so no second
# overrun can take the PSB that the marker needs.
overrun_then_mark() {
	kill -STOP "$recorder"
	order fib 18
	kill -CONT "$recorder"
	for _ in 1 2 3; do
		"$IPTBPF" ctl status >/dev/null
		order fib 12
	done
	order mark
}

overrun_on_each_cpu() {
	start_puppets
	start_recorder "$@" --no-decode -F 0 --no-wait-stacks --buffer-size=16K -p "$target"
	for cpu in 0 1; do
		order pin $cpu
		overrun_then_mark
	done
	stop_recorder
}

assert_overruns() {
	assert_between "$(records_of iptbpf.data gap | grep -c cause=overrun)" 2 1000
	assert_equal "$(calls_of iptbpf.data marker) $(summary_of iptbpf.data errors)" "2 0"
}

# bats test_tags=each-kernel
@test "an overrun is a gap and tracing goes on, on every CPU" {
	in_lab overrun_on_each_cpu record
	assert_overruns
	assert_contains "$(records_of iptbpf.data gap)" "stream=0 cause=overrun"
	assert_contains "$(records_of iptbpf.data gap)" "stream=1 cause=overrun"
}

# bats test_tags=only:newest
@test "so it is with a buffer for each thread" {
	in_lab overrun_on_each_cpu record --mode=thread
	assert_overruns
}

overrun_of_whole_cpus() {
	start_puppets
	for cpu in 0 1; do
		taskset -p $((2 - cpu)) $$
		order pin $cpu
		start_recorder system-wide --no-decode -F 0 --no-wait-stacks --buffer-size=16K -C $cpu -o cpu$cpu
		overrun_then_mark
		stop_recorder
	done
}

@test "so it is when whole CPUs are traced" {
	in_lab overrun_of_whole_cpus
	for cpu in 0 1; do
		assert_contains "$(records_of cpu$cpu gap)" "stream=$cpu cause=overrun"
		assert_equal "$(calls_of cpu$cpu marker) $(summary_of cpu$cpu errors)" "1 0"
	done
}

quiet_cpu() {
	taskset -p 1 $$
	start_puppets
	order pin 1
	start_recorder system-wide --no-decode -F 0 --no-wait-stacks -C 1
	order fib 18
	wait_until fib_is_on_disk
	assert_recorder_ends_with 137 KILL
}

fib_is_on_disk() {
	"$IPTBPF" report --format=json iptbpf.data 2>/dev/null | grep -q '"calls": *8361\b'
}

@test "a quiet CPU's trace reaches the disk while it runs, with nothing lost" {
	in_lab quiet_cpu
	assert_fib iptbpf.data 8361
	assert_equal "$(summary_of iptbpf.data gaps)" 0
}

# field_of LINE NAME
field_of() {
	[[ $1 =~ \ $2=([^ ]*) ]] && echo "${BASH_REMATCH[1]}"
}

circle() {
	start_puppets
	record_puppets --circular --num-chunks=4 --chunk-order=2 --mode="$1" -o "$1"
	order mark
	order fib 12
	"$IPTBPF" ctl dump
	order fib 12
	"$IPTBPF" ctl dump
	order fib 20
	order mark
	stop_recorder
}

# bats test_tags=each-kernel
@test "circular buffers are dumped oldest byte first, wrapped or not, with their spans" {
	for mode in cpu thread; do
		in_lab circle $mode
		assert_fib $mode/snapshot-1 465
		assert_fib $mode/snapshot-2 930
		assert_contains "$(records_of $mode/snapshot-2 gap)" cause=stopped
		assert_equal "$(calls_of $mode marker) $(summary_of $mode errors)" "1 0"
		assert_between "$(calls_of $mode fib)" 1000 21890
		records_of $mode gap >gaps
		run -1 grep -v "per_thread=0 stream=1" gaps

		first=$(records_of $mode/snapshot-1 stream | grep -v ' bytes=0')
		last=$(records_of $mode stream | grep -v ' bytes=0')
		assert_equal "$(field_of "$first" wrapped) $(field_of "$last" wrapped)" "0 1"
		assert_equal "$(field_of "$last" bytes)" 65536
		for line in "$first" "$last"; do
			field_of "$line" begin_ns
			field_of "$line" end_ns
		done >span_ends
		sort --check --numeric-sort --unique span_ends
	done
}

over_the_limit() {
	start_puppets
	order spawn 1
	"$IPTBPF" record -p "$target" --mode=thread --buffer-size=64K --buffer-limit=100K \
		-o refused 2>at_start && return 1
	record_puppets --mode=thread --buffer-size=64K --buffer-limit=128K 2>later
	order spawn 1
	echo "$answer" >late
	wait_until grep -q "does not fit" later
	order all 12
	stop_recorder
}

# bats test_tags=only:oldest
@test "--buffer-limit is an error at the start, and names a later thread" {
	in_lab over_the_limit
	assert_contains "$(<at_start)" "2 buffers of 64"
	assert_contains "$(<later)" "thread $(<late) is not traced"
	assert_fib iptbpf.data 465
}

too_much() {
	start_puppets
	record_puppets --buffer-size=16K --max-size=200K 2>messages
	until grep -q max-size messages; do
		order fib 18
	done
	order mark
	stop_recorder
}

# bats test_tags=only:newest
@test "--max-size stops PT and says so" {
	in_lab too_much
	assert_between "$(stat -c %s iptbpf.data/trace.cpu0.pt)" 1 230000
	assert_contains "$(records_of iptbpf.data gap)" cause=size_limit
	assert_equal "$(calls_of iptbpf.data marker)" 0
}

one_file_fails() {
	start_puppets
	record_puppets 2>messages
	mkdir iptbpf.data/trace.cpu0.pt
	order fib 10
	order pin 1
	order fib 12
	assert_recorder_ends_with 1
}

# bats test_tags=only:newest
@test "if one CPU's file cannot be written, the others still are" {
	in_lab one_file_fails
	assert_contains "$(<messages)" "cannot write iptbpf.data/trace.cpu0.pt"
	assert_equal "$(calls_of iptbpf.data fib)" 465
}
