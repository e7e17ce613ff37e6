#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# The ways to name a trigger: several, globs, addresses, links, templates, USDT probes and spans.

load ../support/helpers
load ../support/snapshots

NAMES=$WORKLOADS/trigger-names
# The workload's slow calls take 300 ms. On a busy machine, others may be slow too.
SLOW=(--slower-than 250ms --stuck-after 1h --snapshots 100)

setup() {
	common_setup
	require_root
}

record() {
	"$IPTBPF" record --pt=off --no-decode "$@"
}

ask() {
	"$IPTBPF" report --format=json iptbpf.data | jq -c "$1"
}

# assert_counts JSON: each trigger's name, with its calls and how many of them were not timed.
assert_counts() {
	assert_equal "$(ask '.triggers | map([.function, .latency.calls, .latency.untimed_calls])')" "$1"
}

# slow_ones JQ_CONDITION: how many slow calls meet it.
slow_ones() {
	ask "[.slow_calls[] | select($1)] | length"
}

@test "each of several triggers has its own counts, and latency is of all" {
	run -0 record --trigger step_write --trigger step_read "${SLOW[@]}" -- "$NAMES" steps
	assert_contains "$output" "17 calls of step_write"
	assert_contains "$output" "30 calls of step_read"
	assert_counts '[["step_write",17,0],["step_read",30,0]]'
	assert_equal "$(ask '[.latency.calls, (.latency.histogram | map(.calls) | add)]')" '[47,47]'
	assert_equal "$(ask '.triggers | map(.latency | .max_ns >= 3e8 and .p50_ns < 3e8)')" '[true,true]'
	assert_equal "$(ask '.slow_calls | map(.function) | unique')" '["step_read","step_write"]'
	run -0 "$IPTBPF" report iptbpf.data
	grep -E '^17 calls of step_write, [0-9]+ slower than 250 ms$' <<<"$output"
	grep -E '^30 calls of step_read, [0-9]+ slower than 250 ms$' <<<"$output"
}

@test "diff compares each trigger that both sessions have" {
	record -o old --trigger step_write --trigger step_read --slower-than 1h -- "$NAMES" steps
	record -o new --trigger 'step_*' --slower-than 1h -- "$NAMES" steps
	assert_equal "$("$IPTBPF" diff --format=json old new | jq -c '[.latency, (.triggers[] | .function, .calls[])]')" \
		'[null,"step_read",30,30,"step_write",17,17]'
	assert_contains "$("$IPTBPF" diff old new)" "All calls of step_write: 17 before, 17 after"
}

@test "a glob's functions are counted apart and once, also where one tail-calls another" {
	run -0 record --trigger 'step_*' --trigger step_read "${SLOW[@]}" -- "$NAMES" steps
	assert_counts '[["step_forward",5,0],["step_read",30,0],["step_write",17,0]]'
	assert_equal "$(ask '.triggers | map(.latency.max_ns >= 3e8)')" '[true,true,true]'
	assert_contains "$output" "nothing lost"
}

@test "a slow call inside another trigger's call gets its own snapshot, also if it throws" {
	record --trigger whole_job --trigger failing_part --trigger step_read "${SLOW[@]}" -- "$NAMES" nested
	assert_counts '[["whole_job",1,0],["failing_part",1,1],["step_read",1,0]]'
	assert_equal "$(slow_ones '.function == "whole_job" and .ended == "returned"')" 1
	assert_equal "$(slow_ones '.function == "failing_part" and .ended == "unwound"')" 1
}

@test "a glob past the limit is refused with its count" {
	assert_refused 1 "'many_*' matches 80 functions, and a trigger takes at most 64" \
		record --trigger 'many_*' -- "$NAMES"
	assert_refused 1 "at most 64 triggers" record --trigger 'many_[0-5]?' --trigger 'many_6?' -- "$NAMES"
	record --trigger 'many_[0-5]?' --trigger 'many_60' --trigger 'step_*' --slower-than 1h -- "$NAMES" steps
	assert_equal "$(ask '.triggers | [length, last.function, last.latency.calls]')" '[64,"step_write",17]'
}

@test "a name without template arguments is all the instantiations" {
	record --trigger app::Codec::parse "${SLOW[@]}" -- "$NAMES" templates
	assert_counts '[["app::Codec::parse",20,4]]'
	assert_between "$(slow_ones '.ended == "unwound"')" 2 4
	assert_between "$(slow_ones '.ended == "returned"')" 2 16
}

@test "overloads are refused under one name, and are all taken by NAME(*)" {
	assert_refused 1 "'app::scale(*)'" record --trigger app::scale -- "$NAMES" overloads
	record --trigger 'app::scale(*)' --slower-than 1h -- "$NAMES" overloads
	assert_counts '[["app::scale(char const*)",1,0],["app::scale(int)",2,0]]'
}

@test "a function of a stripped program is named as its report prints it" {
	local name

	record -- "$NAMES-stripped" nested
	name=$("$IPTBPF" report --format=json iptbpf.data | jq -r '.functions[].name' |
		grep -x "trigger-names-stripped+0x$(nm "$NAMES" | sed -n 's/^0*\(.*\) T whole_job$/\1/p')")
	record --trigger "$name" "${SLOW[@]}" -- "$NAMES-stripped" nested
	assert_counts "[[\"$name\",1,0]]"
	assert_equal "$(slow_ones "any(.causes[].stack[]; . == \"$name\")")" 1
	assert_refused 1 "name its start, $name" \
		record --trigger "${name%+*}+$(printf %#x $((${name#*+} + 1)))" -- "$NAMES-stripped"
	assert_refused 1 "has no function at 0x1;" record --trigger "${name%+*}+0x1" -- "$NAMES-stripped"
}

@test "a program is named by its link" {
	cp "$NAMES" real-name
	ln -s real-name link-name
	start_target ./link-name steps
	start_recorder record --pt=off --no-decode -p "$target" --trigger step_read@link-name --slower-than 1h
	release_target
	wait "$recorder"
	assert_counts '[["step_read",30,0]]'
}

@test "a name that nothing can come to have is refused at once" {
	assert_refused 1 "there is no function 'qqqq_zzzz'" record --trigger qqqq_zzzz -- "$NAMES"
	assert_refused 1 "there is no function 'qq*zz'" record --trigger main --trigger 'qq*zz' -- "$NAMES"
	assert_refused 1 "there is no USDT probe 'usdt:qq:zz'" record --trigger usdt:qq:zz -- "$NAMES"
	assert_refused 2 "give the option once for each" record --trigger step_read,step_write -- "$NAMES"
	assert_refused 1 "has no file 'libnone'" record --trigger step_read@libnone -- "$NAMES"
	assert_refused 1 "write step_read alone" record --trigger step_read+0x10 -- "$NAMES"
	# A shell can run any program, but this file and this provider are known.
	assert_refused 1 "has no function 'qqqq_zzzz'" record --trigger "qqqq_zzzz@$NAMES" -- sh -c :
	assert_refused 1 "usdt:shop:order__done, usdt:shop:order__start" \
		record --trigger usdt:shop:order__strat -- "$NAMES"
}

@test "a span runs from one USDT probe to another on each thread, with the first one's arguments" {
	run -0 record --trigger usdt:shop:order__start --until usdt:shop:order__done "${SLOW[@]}" \
		--capture arg1:string,arg2 -- "$NAMES" orders
	assert_contains "$output" "38 spans from usdt:shop:order__start to usdt:shop:order__done"
	assert_contains "$output" "nothing lost"
	assert_counts '[["usdt:shop:order__start",40,2]]'
	assert_equal "$(slow_ones '.captured == ["order 7", -7] and .duration_ns >= 3e8')" 1
	assert_equal "$(slow_ones '.captured == ["order 107", -107] and .duration_ns >= 3e8')" 1
	assert_equal "$(ask '.triggers[0] | [.kind, .until]')" '["spans","usdt:shop:order__done"]'
	run -0 "$IPTBPF" report iptbpf.data
	assert_contains "$output" "40 spans from usdt:shop:order__start to usdt:shop:order__done"
	assert_contains "$output" "No stack shows a span"
}

@test "a span can run between functions, beside a trigger on calls, and in a child" {
	record --trigger open_order --until close_order --trigger usleep "${SLOW[@]}" --capture arg1:int,return \
		-- "$NAMES" orders
	assert_counts '[["open_order",40,2],["usleep",2,0]]'
	assert_equal "$(slow_ones '.function == "open_order" and .captured == [107, null]')" 1
	record --trigger usdt:shop:order-start --until close_order "${SLOW[@]}" -- "$NAMES" forked-orders
	assert_counts '[["usdt:shop:order__start",20,1]]'
}

@test "a span from a place to itself is the time between its hits" {
	record --trigger step_read --until step_read --slower-than 1h -- "$NAMES" steps
	assert_counts '[["step_read",30,1]]'
	assert_equal "$(ask '.latency.max_ns >= 3e8')" true
}

@test "a span that hangs gets a snapshot as running" {
	start_target "$NAMES" hang
	start_recorder record --pt=off --no-decode -p "$target" --trigger usdt:shop:order__start \
		--until usdt:shop:order__done --stuck-after 100ms --snapshots 1 --capture arg1:string
	release_target
	wait "$recorder"
	assert_equal "$(ask '.slow_calls | map([.ended, .captured[0]])')" '[["running","order 1"]]'
}

@test "a USDT probe alone fires at its hit, with each form of argument" {
	run -0 record --trigger usdt:shop:operands --capture arg1,arg2,arg3,arg4,arg5,arg6:string \
		-- "$NAMES" operands
	assert_contains "$output" "1 hit of usdt:shop:operands"
	assert_equal "$(records_of iptbpf.data/snapshot-1 trigger | field_of 'captured.' | cut -d= -f2 | paste -sd,)" \
		"-7,200,-2,-12,13,a literal"
}

@test "semaphores are set while recording, and clear after SIGKILL" {
	assert_equal "$(record --trigger usdt:shop:order__start --until usdt:shop:order__done -- "$NAMES")" 2
	start_target "$NAMES" >semaphores
	start_recorder record --pt=off -p "$target" --trigger 'usdt:shop:order*'
	assert_recorder_ends_with 137 KILL
	release_target
	wait "$target"
	assert_equal "$(<semaphores)" 0
}

@test "what a USDT probe or a span cannot give is refused" {
	local start=usdt:shop:order__start

	assert_refused 2 "add --until" record --trigger $start --slower-than 1ms -- "$NAMES"
	assert_refused 2 "add --trigger" record --until $start -- "$NAMES"
	assert_refused 2 "has no result" record --trigger main --until exit --slower-than 1s --capture return -- "$NAMES"
	assert_refused 1 "it has 2 arguments, and --capture names arg3" record --trigger $start --capture arg3 -- "$NAMES"
	assert_refused 1 "floating-point" record --trigger usdt:shop:ratio --capture arg1 -- "$NAMES"
	assert_refused 1 "no unique symbol" record --trigger usdt:shop:operands --capture arg4 -- "$NAMES-stripped"
}

@test "a file of another architecture, as an emulator maps, gets no probe" {
	cp "$WORKLOADS/server" foreign
	run -0 "$IPTBPF" list ./foreign handle_request
	printf '\267' | dd of=foreign bs=1 seek=18 conv=notrunc status=none # e_machine: arm64
	assert_refused 1 "no ELF file for this machine" "$IPTBPF" list ./foreign handle_request
	run -1 "$IPTBPF" record --pt=off --trigger "handle_request@$PWD/foreign" -- true
	assert_contains "$output" "nothing that the target loaded has a function"
}
