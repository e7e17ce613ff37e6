#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# shellcheck disable=SC2154 # bats and the helpers set output, stderr, target and recorder.
# Where a trigger's probes lie, who pays for them, and what is said of their cost.

load ../support/helpers
load ../support/probes

setup() {
	require_root
	common_setup
	cp "$WORKLOADS/probe-shapes" shapes
}

# trigger_on FUNCTION COUNT [OPTION...]
trigger_on() {
	run -0 "$IPTBPF" record --pt=off --no-decode --trigger "$1" --slower-than 1h "${@:3}" \
		-- ./shapes "$1" "$2"
}

calls_field() {
	records_of iptbpf.data calls | field_of "$1"
}

# attach_to_endless FUNCTION [OPTION...]
attach_to_endless() {
	start_target ./shapes "$1" 2000000000
	start_recorder record --pt=off --no-decode -p "$target" --trigger "$1" --slower-than 1h "${@:2}" 2>log
	release_target
}

@test "wherever the probes move, each call is timed once" {
	for case in framed:300 leaf:300 twin:600 looping:300 shared:300 seldom:2; do
		trigger_on "${case%:*}" 300
		assert_equal "${case%:*}:$(calls_field timed):$(calls_field untimed)" "$case:0"
	done
}

@test "so is each call while they move, as they do once they prove dear" {
	trigger_on reading 100000
	assert_equal "$(calls_field timed):$(calls_field untimed)" 100000:0
	# On one CPU, the recorder moves the entry's probe while the target stands just behind it.
	taskset -pc "$(awk '{ print $39 }' /proc/self/stat)" "$BASHPID"
	trigger_on reading 15000
	assert_equal "$(calls_field timed):$(calls_field untimed)" 15000:0
}

@test "a hot function's slow call is caught, though no call has come through that pointer before" {
	"$IPTBPF" record --pt=off --no-decode --trigger napping --slower-than 900ms --stuck-after 1h \
		-- ./shapes napping 50000
	assert_equal "$(calls_field timed):$(calls_field untimed)" 50000:0
	assert_between "$(calls_field slow)" 1 50000
}

@test "a call that longjmp leaves is not timed where its caller resumes" {
	trigger_on escaping 300
	assert_equal "$(calls_field timed):$(calls_field untimed)" 150:150
}

@test "arguments and results are captured before the code changes them" {
	run -0 "$IPTBPF" record --pt=off --no-decode --trigger clobbering --slower-than 1ns \
		--capture arg1:int,return:int --snapshots 3 -- ./shapes clobbering 3
	assert_contains "$(records_of iptbpf.data/snapshot-3 trigger)" "arg1:int=2"
	assert_contains "$(records_of iptbpf.data/snapshot-3 trigger)" "return:int=2"
}

@test "so are strings, and an argument that an instruction with a VEX prefix changes" {
	"$IPTBPF" record --pt=off --no-decode --trigger erasing --slower-than 1ns \
		--capture return:string -- ./shapes erasing 1
	assert_contains "$(records_of iptbpf.data/snapshot-1 trigger)" "return:string=word"
	grep -qw bmi1 /proc/cpuinfo || skip "this CPU has no BMI"
	"$IPTBPF" record --pt=off --no-decode --trigger masking --slower-than 1ns --capture arg1:int \
		-- ./shapes masking 1
	assert_contains "$(records_of iptbpf.data/snapshot-1 trigger)" "arg1:int=0"
}

@test "an abandoned call does not end when another path reaches its return site" {
	"$IPTBPF" record --pt=off --no-decode --trigger abandoned --slower-than 1h -- ./shapes abandoned 20 1000
	assert_equal "$(calls_field timed):$(calls_field untimed)" 0:10
}

@test "a loop back to a function's entry neither begins nor ends a span" {
	trigger_on draining 300 --until draining
	assert_equal "$(calls_field timed):$(calls_field untimed)" 299:1
}

@test "the probes of calls go together with USDT probes that lie in their way" {
	run -0 "$IPTBPF" record --pt=off --no-decode --calls announced --overhead 100 --slower-than 1h \
		--trigger usdt:shapes:first --until usdt:shapes:after -- ./shapes announced 30
	assert_contains "$output" "30 spans from"
	assert_contains "$output" "Timed 30 calls of 1 function"
}

@test "an instruction that the kernel calls invalid costs only its own function" {
	cp "$WORKLOADS/probe-clash" clash
	start_target ./clash
	wait_until test -e placed
	start_recorder record --no-decode -p "$target" --calls 't_*' --trigger 't_*' --slower-than 1h 2>log
	release_target
	wait "$recorder"
	assert_contains "$(<log)" "t_taken is not timed from now on: the kernel cannot probe its entry"
	assert_contains "$(<log)" "t_taken is no trigger: the kernel cannot probe"
	assert_contains "$(<log)" "Timed 2 calls"
	assert_contains "$(<log)" "1 call of t_last"
}

@test "a USDT probe whose note points into an instruction is refused" {
	assert_refused 1 "its note points at no nop" "$IPTBPF" record --trigger usdt:shapes:stale -- ./shapes
}

@test "a process that asks for a shadow stack gets no probe on a call" {
	attach_to_endless leaf
	wait_until has_probes_on "$target" shapes "call .*"
	stop_recorder
	kill "$target"
	GLIBC_TUNABLES=glibc.cpu.hwcaps=SHSTK attach_to_endless leaf
	wait_until has_probes_on "$target" shapes "j.* lea"
}

@test "an ordinary function gets no probe that is stepped" {
	cp "$WORKLOADS/probe-shapes-ibt" shapes
	attach_to_endless ordinary
	wait_until grep -q "take .* of thread" log
	refute_line '\[uprobes\]' cat "/proc/$target/maps"
}

@test "once its caller is known, neither does one that is called through a pointer" {
	attach_to_endless pointed_to
	wait_until has_probes_on "$target" shapes "j.* push"
}

@test "return sites that mostly see other paths give way to the function's own ret" {
	attach_to_endless seldom
	wait_until has_probes_on "$target" shapes "push ret"
}

@test "another process of a program that forks has no probe, whenever it starts" {
	cp "$WORKLOADS/trigger-reach" server
	start_target ./server crowd 1
	local served=$target
	start_recorder record --pt=off --no-decode -p "$served" --with-children --trigger passed_to \
		--slower-than 1h 2>log
	has_uprobe_multi "$recorder" || skip "this kernel has no uprobe_multi"
	local served_gate=$gate
	start_target ./server crowd 1
	wait_until has_probes_on "$target" server ""
	has_probes_on "$served" server ".+"
	gate=$served_gate release_target
	wait "$recorder"
	assert_contains "$(<log)" "1 call of passed_to"
}

@test "SIGKILL to the recorder leaves no probe, and the target runs on" {
	attach_to_endless ordinary
	wait_until has_probes_on "$target" shapes ".+"
	assert_recorder_ends_with 137 KILL
	wait_until has_probes_on "$target" shapes ""
	assert_runs_on "$target"
}

@test "probes that take over 5% of a thread are warned of at once, and only once" {
	attach_to_endless ordinary
	wait_until grep -q "warning: the probes on ordinary take [0-9]*% of thread $target's time" log
	stop_recorder
	assert_equal "$(grep -c "of thread $target's time" log)" 1
	trigger_on ordinary 300
	refute_contains "$output" "warning"
}

@test "each time comes with the part that the probes took" {
	run -0 "$IPTBPF" record --pt=off --no-decode --trigger ordinary --slower-than 1ns --snapshots 2 \
		-- ./shapes ordinary 2
	run -0 "$IPTBPF" report --format=json
	assert_equal "$(jq '[.latency.probe_ns, .slow_calls[].probe_ns] | map(select(. > 0)) | length' <<<"$output")" 3
	assert_equal "$(jq '.slow_calls | all(.probe_ns <= .duration_ns)' <<<"$output")" true
	"$IPTBPF" report >text
	grep -E 'p50 .*; probes took [0-9.]+ .s of each' text
	grep -E 'Probes took [0-9.]+ .s of it' text
}

@test "samples inside a probe have a row of their own, and whole stacks" {
	for case in ordinary:100000 shared:10000; do
		name=${case%:*}
		trigger_on "$name" "${case#*:}" -F 4000
		"$IPTBPF" report --format=folded >stacks
		grep -q ";main;.*call_$name;$name;\[uprobes\] " stacks
		assert_every_line '\[uprobes\] [0-9]+$' grep uprobes stacks
		assert_between "$(awk '/uprobes/ { all += $NF; if (/incomplete/) broken += $NF }
			END { print int(100 * broken / all) }' stacks)" 0 2
	done
}

came_back() {
	(($(grep -c "the probes are back" log) >= $1))
}

# Whatever the recorder's delays, the target must have earned the cost of all earlier hits by the time
# that the probes come back. BPF sums that cost, and --overhead counts it one and a half times.
@test "--overhead keeps all hits within its share of the CPU time, and says what went untimed" {
	local start_ns cost_ns cpu_ns own_ns

	start_ns=$(date +%s%N)
	attach_to_endless ordinary --overhead 20% --verbose
	wait_until came_back 3
	cost_ns=$(sed -n 's/.*the probes are back, after hits that took \([0-9]*\) ns.*/\1/p' log | tail -1)
	read -r cpu_ns _ <"/proc/$target/schedstat"
	own_ns=$((cpu_ns + ($(date +%s%N) - start_ns) / 10))
	assert_between $((cost_ns * 3 / 2)) 20000000 $((own_ns / 5))
	stop_recorder
	grep -E "were off for .* to stay within --overhead=20, and missed an estimated [0-9,]+ calls" log
	assert_equal "$(calls_field slow)" 0
	assert_contains "$("$IPTBPF" report)" "to stay within --overhead, had an estimated"
}

@test "--overhead detaches the probes" {
	attach_to_endless ordinary --overhead 0.01
	wait_until has_probes_on "$target" shapes ""
}

@test "the calls that --overhead leaves without probes are estimated, for a trigger and for --calls" {
	trigger_on working 40000 --overhead 1
	assert_between "$("$IPTBPF" report --format=json |
		jq '.latency | select(.unprobed_ns > 0) | .estimated_unprobed_calls + .calls')" 10000 120000
	run -0 "$IPTBPF" record --no-decode --calls working --overhead 1 -- ./shapes working 40000
	assert_contains "$output" "too hot had an estimated"
	assert_contains "$("$IPTBPF" report)" "working (an estimated"
	assert_between "$("$IPTBPF" report --format=json |
		jq '.untimed_functions[0].estimated_unprobed_calls + .functions[0].calls')" 10000 120000
}

@test "--overhead takes a percentage, and needs probes" {
	for value in 0 101 -5 lots 5%% nan; do
		assert_refused 2 "give a percentage" "$IPTBPF" record --trigger f --overhead "$value" -- true
	done
	assert_refused 2 "--overhead limits what probes cost" "$IPTBPF" record --overhead 5 -- true
}
