#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# shellcheck disable=SC2016 # The guest's shells expand their own variables.
# Triggers, --calls and Go on arm64, with the workloads and the expected values of tests/cli.

load ../support/lab
load ../support/calls
load ../support/folded
load ../support/go
load ../support/snapshots

teardown() {
	common_teardown
	[[ ! -e log ]] || cat log
}

SHAPES='cloned jumping calling lone looping switching chilly forwarding'

count_shapes() {
	local name triggers=()

	for name; do triggers+=(--trigger "$name@$WORKLOADS/trigger-shapes"); done
	iptbpf record --no-decode -F 0 "${triggers[@]}" --slower-than 1h -- \
		sh -c 'for name; do "$WORKLOADS/trigger-shapes" $name; done' sh "$@" 2>log
}

# bats test_tags=arm64:4k
@test "each call counts once, through clones, parts, loops, switches, cold parts and tail calls" {
	# shellcheck disable=SC2086 # several names
	in_lab count_shapes $SHAPES
	for name in $SHAPES; do assert_contains "$(<log)" "110 calls of $name"; done
	refute_contains "$(<log)" "did not return"
}

end_calls() {
	iptbpf record --no-decode -F 100 --trigger "handle@$WORKLOADS/trigger-ends" --slower-than 600ms \
		--stuck-after 1h -- \
		sh -c '"$WORKLOADS/trigger-ends" stale 1200; "$WORKLOADS/trigger-ends" throw 800' 2>log
}

# bats test_tags=arm64:16k
@test "a slow call that throws gets a snapshot, and a fast one whose address stays on the stack none" {
	in_lab end_calls
	assert_equal "$(snapshot_count)" 2
	for n in 1 2; do
		assert_contains "$(records_of iptbpf.data/snapshot-$n trigger)" " ended=unwound "
	done
}

hit_usdt() {
	iptbpf record --no-decode -F 0 --trigger usdt:shop:operands \
		--capture arg1,arg2,arg3,arg4,arg5,arg6:string -- "$WORKLOADS/trigger-names" operands 2>log
}

@test "a USDT probe's arguments are read in Arm's syntax" {
	in_lab hit_usdt
	assert_equal "$(records_of iptbpf.data/snapshot-1 trigger | field_of 'captured.' | cut -d= -f2 | paste -sd,)" \
		"-7,200,-2,-12,13,a literal"
}

time_calls() {
	iptbpf record --no-decode -F 0 --calls "t_*@$WORKLOADS/call-trees" --overhead 100 -- \
		sh -c 'for mode in throw longjmp signal tail fib; do "$WORKLOADS/call-trees" $mode; done' 2>log
}

# bats test_tags=arm64:16k
@test "--calls nests tail calls, exceptions, longjmp, signals and a recursion" {
	in_lab time_calls
	assert_contains "$(<log)" "nothing lost"
	tree=$(tree_of iptbpf.data)
	assert_contains "$tree" "t_catch(t_doomed(t_raise(t_sleep)!)! t_leaf)"
	assert_contains "$tree" "t_setjmp(t_doomed(t_raise(t_sleep)!)! t_leaf)"
	assert_contains "$tree" "t_signalled(t_handler(t_leaf))"
	assert_contains "$tree" "t_tail_first(t_tail_middle>(t_tail_last>(t_leaf))) t_tail_out(t_sleep)"
	assert_equal "$(calls_of iptbpf.data t_fib) $(function_total iptbpf.data t_fib max_depth)" "177 10"
}

record_go() {
	iptbpf record --no-decode -o calls --calls main.t_request,main.t_sleep --overhead 100 -- ./go-calls 2>log
	start_target ./go-stacks vdso inline
	start_recorder record --no-decode -F 300 -p "$target" 2>>log
	release_target
	wait "$recorder"
}

# bats test_tags=arm64:4k
@test "a stripped Go program has its names, inlined calls and stacks, and its calls are counted" {
	use_go old
	GOARCH=arm64 build_go go-calls go-calls -ldflags '-s -w'
	GOARCH=arm64 build_go go-stacks go-stacks -ldflags '-s -w'
	in_lab record_go
	assert_equal "$(calls_of calls main.t_request) $(calls_of calls main.t_sleep)" "40 40"
	read_stacks
	assert_stacks 'main.withInlined' ';runtime.goexit;main.main.func1;main.repeat;main.withInlined'
	assert_stacks ';time.[Nn]ow' ';runtime.goexit;main.main.func1;main.repeat;(main.inVdso;)?time.Now'
}
