#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# The explanation of a Go program's slow call follows its goroutine.

load ../support/helpers
load ../support/go

setup() {
	common_setup
	require_root
}

# explain MODE...: records ./program, which is running already, and writes one MODE.json for each.
explain() {
	local index=0 mode

	start_target ./program "$@"
	start_recorder record --pt=off --no-decode -o trace -p "$target" --trigger main.handle \
		--slower-than 20ms --snapshots 20 ${OPTION:+"$OPTION"} 2>messages
	release_target
	wait "$recorder"
	"$IPTBPF" report --format=json trace >report.json
	for mode; do
		jq -e ".slow_calls | sort_by(.begin_ns)[$((index++))]" report.json >"$mode.json"
	done
	jq -e 'all(.slow_calls[]; .duration_ns == ([.causes[].ns] | add))' report.json
}

# assert_cause MODE CONDITION: one of the call's causes meets it.
assert_cause() {
	jq -e 'def under($name): any(.stack[]; . == $name);'"any(.causes[]; $2)" "$1.json" ||
		fail "no cause with $2 in: $(jq -c . "$1.json")"
}

assert_true_causes() {
	build_go program go-waits -ldflags '-s -w'
	explain sleep mutex spin yield collector pipe syscall stuck
	assert_cause sleep '.reason == "sleep" and under("main.nap") and .by.device == "timer" and
		.ns <= 40e6 and (.source_file | endswith("go-waits.go"))'
	assert_cause mutex '(.reason // "" | test("Mutex|semacquire")) and
		.by.fiber.function == "main.holdLock" and
		any(.causes[]; .reason == "sleep" and under("main.holdLock"))'
	assert_cause spin '.kind == "computed" and under("main.handle")'
	assert_cause yield '.kind == "runnable" and .by.fiber.kind == "goroutine" and
		any(.causes[]?; under("main.neighbour"))'
	assert_cause collector '.kind == "runnable" and .by.device == "collector"'
	assert_cause pipe '.reason == "IO wait" and under("os.(*File).Read") and .by.device == "poller"'
	assert_cause syscall '.kind == "blocked" and .system_call == "nanosleep" and under("main.handle")'
	assert_cause stuck '.reason == "chan receive" and under("main.handle") and .by == null'
	# No other goroutine's time is a call's own, and no time is lost track of.
	jq -e 'all(.slow_calls[].causes[]; all(.stack[]; . != "main.neighbour"))' report.json
	jq -e 'all(.slow_calls[].causes[]; .kind != "unknown" or .note != null)' report.json
	"$IPTBPF" report --format=folded --slow-calls trace >folded
	refute_line main.neighbour cat folded
	COLUMNS=200 "$IPTBPF" report trace/snapshot-2 >text
	grep -E 'main.handle took .* on goroutine [0-9]+' text
	grep -E 'woken by goroutine [0-9]+ \(main.holdLock\), which meanwhile:' text
	grep -E 'main.nap > time.Sleep, at go-waits.go:[0-9]+, parked for sleep, woken by a timer' text
}

@test "each slow call of a stripped, running program gets its true cause, in the new Go" {
	use_go new
	assert_true_causes
}

@test "and in the old Go" {
	use_go old
	assert_true_causes
}

@test "a call is stuck if its goroutine is parked, blocked or running in it, and not after a panic" {
	for release in old new; do
		use_go $release
		build_go go-panics go-panics -ldflags '-s -w'
		rm -rf panics log
		record_panics 300ms
		assert_only_hanging_calls_are_stuck
	done
}

assert_unexplained() {
	assert_equal "$(jq -c '[.causes[] | [.kind, .note]]' sleep.json)" \
		"[[\"unknown\",\"its runtime's scheduler is not followed\"]]"
}

@test "in an unknown release, a call's time is unknown, and not its thread's" {
	use_go old
	build_go program go-waits -ldflags '-s -w'
	sed -i 's/go1\.19\./go1.99./g' program
	explain sleep
	assert_equal "$(grep -c 'goroutines are not followed' messages)" 1
	assert_unexplained
}

@test "--no-wait-stacks keeps probes out of the scheduler" {
	use_go old
	build_go program go-waits -ldflags '-s -w'
	OPTION=--no-wait-stacks explain sleep
	assert_unexplained
}

@test "a C function in a Go program has the arguments of C" {
	use_go old
	build_go program 'go-stacks go-stacks-cgo'
	"$IPTBPF" record --pt=off --no-decode -o trace --trigger c_outer --slower-than 1us \
		--snapshots 1 --capture arg1:int -- ./program callback
	assert_equal "$("$IPTBPF" report --format=json trace | jq -c '.slow_calls[0].captured')" '[1]'
}
