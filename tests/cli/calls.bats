#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# shellcheck disable=SC2154,SC2016 # The helpers set variables; jq and awk expand their own.
# --calls: real call trees from probes.

load ../support/helpers
load ../support/snapshots
load ../support/calls
load ../support/go

setup() {
	require_root
	common_setup
}

# record_trees MODE [COUNT]: times all of the workload's functions, whatever that costs.
record_trees() {
	run -0 --separate-stderr "$IPTBPF" record --no-decode --calls 't_*' --overhead 100 -- \
		"$WORKLOADS/${PROGRAM:-call-trees}" "$@"
	assert_equal "$output" "done"
}

# assert_trees MODE TREE: with every caller known, and with exported functions, whose callers are not.
assert_trees() {
	for PROGRAM in call-trees call-trees-exported; do
		record_trees "$1"
		assert_equal "$(tree_of iptbpf.data)" "$2"
		assert_contains "$stderr" "nothing lost"
	done
}

@test "counts equal those of --pt=step, on the same run" {
	for program in call-trees call-trees-exported; do
		"$IPTBPF" record --no-decode --pt=step --calls 't_*' --overhead 100 -- "$WORKLOADS/$program" mixed 2
		counts_of iptbpf.data --from=pt >stepped
		assert_equal "$(wc -l <stepped)" 17
		assert_equal "$(counts_of iptbpf.data --from=probes)" "$(<stepped)"
	done
	assert_contains "$("$IPTBPF" report --from=probes)" "PROBES is the part of TOTAL"
	refute_line "PROBES is the part of TOTAL" "$IPTBPF" report
	assert_refused 1 "no real times to compare; leave out --from" "$IPTBPF" diff --from=probes iptbpf.data iptbpf.data
}

@test "calls nest, and every view shows them with their waits and samples" {
	require_perfetto
	record_trees slow 3
	assert_intact iptbpf.data
	assert_equal "$(summary_of iptbpf.data calls)" 27
	assert_equal "$(summary_of iptbpf.data calls --function t_store)" 9
	assert_equal "$(tree_of iptbpf.data --function t_store --min-duration 10ms)" \
		"$(printf 't_store(t_sleep t_spin) %.0s' 1 2 3 | xargs)"
	assert_between "$(function_total iptbpf.data t_sleep p50_ns)" 20000000 60000000000
	assert_between "$(function_total iptbpf.data t_store blocked_ns)" 30000000 60000000000
	assert_between "$(function_total iptbpf.data t_spin samples)" 1 60000
	assert_between "$(function_total iptbpf.data t_parse probe_ns)" 1 \
		"$(function_total iptbpf.data t_parse total_ns)"
	assert_equal "$(function_total iptbpf.data t_parse instructions)" 0

	run -0 "$IPTBPF" report
	assert_contains "$output" "PROBES is the part of TOTAL"
	run -0 "$IPTBPF" report --from=samples
	assert_contains "$output" "main"
	run -0 "$IPTBPF" report --format=folded --weight=blocked
	assert_contains "$output" "t_request;t_execute;t_store;t_sleep "
	run -0 "$IPTBPF" diff --format=json iptbpf.data iptbpf.data
	assert_contains "$output" t_store
	assert_refused 1 "no instruction trace" "$IPTBPF" decode --format=insns

	"$IPTBPF" decode -o timeline.fxt
	run -0 --separate-stderr assert_perfetto_loads timeline.fxt "select count(*) from slice wait
		join slice call on wait.parent_id = call.id
		where call.name = 't_sleep' and call.depth = 3 and wait.dur > 10000000 and wait.name like 'blocked%'
			and extract_arg(call.arg_set_id, 'probe_ns') > 0"
	assert_equal "${lines[-1]}" 3
}

@test "a tail call lies inside the call that jumped to it" {
	assert_trees tail "t_tail_first(t_tail_middle>(t_tail_last>(t_leaf))) t_tail_out(t_sleep) t_ping(t_pong>)$(
		printf ' t_ping>(t_pong>)%.0s' 1 2 3 4
	)"
}

@test "exceptions and longjmp end the calls that they skip, when they do" {
	assert_trees throw "t_catch(t_doomed(t_raise(t_sleep)!)! t_leaf)"
	assert_trees longjmp "t_setjmp(t_doomed(t_raise(t_sleep)!)! t_leaf)"
	# The sleep after the jump is not theirs.
	assert_between "$(function_total iptbpf.data t_setjmp self_ns)" 2000000 60000000000
}

@test "coroutines and signal handlers keep their own calls" {
	assert_trees signal "t_signalled(t_handler(t_leaf))"
	assert_trees coroutines "t_schedule~ t_coroutine(t_yield~)~ t_coroutine(t_yield~)~$(
		printf ' t_coroutine<(t_yield< t_leaf)%.0s' 1 2
	) t_schedule<(t_parse(t_leaf t_leaf))"
	assert_between "$(function_total iptbpf.data t_schedule max_ns)" \
		"$(function_total iptbpf.data t_coroutine max_ns)" 60000000000
}

@test "goroutines keep their calls as their stacks grow, they change threads and they panic" {
	use_go old
	build_go program go-calls
	run -0 --separate-stderr "$IPTBPF" record --no-decode --calls 'main.t_*' --overhead 100 -- ./program
	assert_equal "$output" "[495 495 495 495 495 495 495 495]"
	assert_equal "$("$IPTBPF" report --format=json | jq -r '.functions | sort_by(.name)[] |
		"\(.name[7:]) \(.calls) \(.untimed_calls) \(.max_depth)"' | xargs)" \
		"deep 4000 0 101 panic 40 40 3 recover 40 0 2 recover.func1 40 0 4 request 40 0 1 sleep 40 0 2"
	assert_between "$(function_total iptbpf.data main.t_sleep p50_ns)" 4900000 60000000000
}

@test "a span in Go follows its goroutine, and begins once although the stack grows" {
	use_go old
	build_go program go-calls
	"$IPTBPF" record --pt=off --no-decode --trigger main.t_request --until main.t_deep \
		--trigger main.t_deep --until main.t_sleep --slower-than 1h -- ./program
	assert_equal "$("$IPTBPF" report --format=json |
		jq -c '.triggers | map(.latency | [.calls, .untimed_calls]) | sort')" '[[40,0],[4000,3968]]'
}

@test "a sleeping goroutine is not charged for the probes of others on its thread" {
	use_go old
	build_go program go-calls
	GOMAXPROCS=1 "$IPTBPF" record --pt=off --no-decode --trigger main.t_sleep --trigger main.t_deep \
		--slower-than 1h -- ./program
	assert_between "$("$IPTBPF" report --format=json | jq '.triggers[0].latency | .probe_ns / .calls | floor')" 1 500000
}

@test "a recursion keeps its depth" {
	record_trees fib
	assert_equal "$(calls_of iptbpf.data t_fib) $(function_total iptbpf.data t_fib max_depth)" "177 10"
}

@test "a function that is called through a pointer loses no call as its probes move" {
	record_trees pointer 30000
	assert_equal "$(calls_of iptbpf.data t_pointed)" 30000
	assert_equal "$(function_total iptbpf.data t_pointed untimed_calls)" 0
	assert_equal "$(function_total iptbpf.data t_leaf max_depth)" 2
}

@test "threads of a running process, and a forked child, are counted exactly" {
	start_target "$WORKLOADS/call-trees" threads 500
	start_recorder record --no-decode -p "$target" --calls t_request,t_parse --calls 't_l?af' --overhead 100
	release_target
	wait "$recorder"
	assert_equal "$(counts_of iptbpf.data | xargs)" "t_leaf 3000 t_parse 1000 t_request 1000"

	record_trees fork 1
	assert_equal "$(tree_of iptbpf.data)" "t_fork t_fork<(t_parse(t_leaf t_leaf))~"
}

@test "the program behind a wrapper is timed from its first call" {
	"$IPTBPF" record --no-decode --calls t_fib -- timeout 60 "$WORKLOADS/call-trees" fib
	assert_equal "$(calls_of iptbpf.data t_fib)" 177
}

@test "with a trigger, only the slow call reaches the disk" {
	local tree="t_request(t_parse(t_leaf t_leaf) t_execute(t_leaf t_store(t_sleep t_spin)))"

	for list in 't_*' t_parse,t_leaf,t_execute,t_store,t_sleep,t_spin; do
		"$IPTBPF" record --no-decode --calls "$list" --overhead 100 --trigger t_request \
			--slower-than 390ms --stuck-after 1min -- "$WORKLOADS/call-trees" server 100
		assert_equal "$(snapshot_count)" 1
		assert_equal "$(tree_of iptbpf.data/snapshot-1)" "$tree"
		assert_equal "$(calls_of iptbpf.data t_leaf --slow-calls)" 3
		assert_refused 1 "only its snapshots" "$IPTBPF" decode --format=calls
		assert_contains "$(explanation_of iptbpf.data/snapshot-1)" "nanosleep"
	done
}

@test "a dump splits an open call, which still counts once" {
	start_target "$WORKLOADS/call-trees" server 1
	start_recorder record --no-decode -p "$target" --calls 't_re*,t_sleep' --name "calls-$$"
	release_target
	"$IPTBPF" ctl dump --name "calls-$$"
	wait "$recorder"
	assert_equal "$(($(calls_of iptbpf.data/snapshot-1 t_request) + $(calls_of iptbpf.data t_request)))" 3
}

@test "a function that is too hot is dropped and named, and the others stay exact" {
	run -0 --separate-stderr "$IPTBPF" record --no-decode --calls t_hot_loop,t_leaf -- \
		"$WORKLOADS/call-trees" hot 100
	assert_contains "$stderr" "t_leaf is not timed from now on: too hot for --overhead=5"
	assert_equal "$("$IPTBPF" report --format=json | jq -r '.untimed_functions[].name')" t_leaf
	assert_contains "$("$IPTBPF" report)" "not to the end: t_leaf"
	assert_between "$(calls_of iptbpf.data t_leaf)" 1 1900000
	assert_contains "$stderr" "Timed "
}

@test "a hot return site loses its probe, though several functions share it" {
	start_target "$WORKLOADS/call-trees" shared 100000000
	start_recorder record --no-decode -p "$target" --calls t_tail_first,t_tail_middle 2>log
	release_target
	wait_until grep -q "t_tail_first is not timed from now on: .* passes through its return sites" log
	wait_until grep -q "t_tail_middle is not timed from now on" log
	stop_recorder
	assert_runs_on "$target"
}

@test "lost entries and exits are counted, and pair no call wrongly" {
	start_target "$WORKLOADS/call-trees" request 5000
	start_recorder record --no-decode -p "$target" --calls 't_*' --overhead 100 --ring-size 64K 2>log
	kill -STOP "$recorder"
	release_target
	wait "$target"
	kill -CONT "$recorder"
	wait "$recorder"
	assert_contains "$(<log)" "records were lost"
	assert_accounted iptbpf.data
	assert_between "$(records_of iptbpf.data loss | grep -c timed_call)" 1 100
	assert_between "$(calls_of iptbpf.data t_request)" 1 4999
	assert_equal "$(function_total iptbpf.data t_leaf max_depth)" 3
	assert_contains "$("$IPTBPF" report)" "lost records"
}

# The newest snapshot may be incomplete.
last_tree_is() {
	[[ $(tree_of "iptbpf.data/snapshot-$(($(snapshot_count) - 1))" 2>/dev/null) == "$1" ]]
}

@test "auto times what is under the trigger, and drops what is too hot" {
	start_target "$WORKLOADS/call-trees" levels 100000
	start_recorder record --no-decode -p "$target" --calls auto --trigger t_level1 --slower-than 20ms \
		--stuck-after 1min --snapshots 100000 --verbose 2>log
	release_target
	wait_until grep -q "auto drops t_fib" log
	wait_until last_tree_is "t_level1(t_level2(t_level3(t_hot_spot)))"
	stop_recorder
	assert_contains "$(<log)" "--calls auto dropped as too hot, or unfit: t_fib."
	refute_line t_outside cat log
	assert_runs_on "$target"
}

@test "a thousand functions are each counted, and five thousand are refused" {
	"$IPTBPF" record --no-decode --calls 'some_*' -- "$WORKLOADS/many-functions"
	assert_equal "$("$IPTBPF" report --format=json | jq '[.functions[] | select(.calls == 1 and .max_ns > 0)] | length')" 1000
	assert_refused 1 "names 5,000 functions, and the limit is 4,096" \
		"$IPTBPF" record --calls 'some_*,more_*' -- "$WORKLOADS/many-functions"
}

@test "a killed recorder leaves the target whole" {
	start_target "$WORKLOADS/call-trees" mixed 20
	start_recorder record --no-decode -p "$target" --calls 't_*'
	release_target
	kill -KILL "$recorder"
	wait "$target"
}

@test "a program that moves its code gets no probes" {
	assert_refused 1 "may move its code" "$IPTBPF" record --calls main -- "$WORKLOADS/trigger-mover"
}

@test "bad lists are refused" {
	assert_refused 2 "empty name" "$IPTBPF" record --calls a,,b -- true
	assert_refused 2 "USDT" "$IPTBPF" record --calls usdt:a:b -- true
	assert_refused 2 "--pt" "$IPTBPF" record --calls a --pt=on -- true
	assert_refused 2 "-F" "$IPTBPF" record --calls auto -F 0 -- true
	assert_refused 2 "add -p" "$IPTBPF" system-wide --calls a
	assert_refused 1 "did you mean t_parse" "$IPTBPF" record --calls t_leaf,t_parze -- "$WORKLOADS/call-trees"
	assert_refused 1 "loads no more code" "$IPTBPF" record --calls 'nothing_like_it*' -- "$WORKLOADS/many-functions"
	run -1 "$IPTBPF" record --no-decode --calls 'nothing_like_it*' -- env true
	assert_contains "$output" "nothing that the target loaded has a function 'nothing_like_it*'"
}
