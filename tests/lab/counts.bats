#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# Exact call counts through every way of recording.

load ../support/lab

# One dynamically linked program with threads, fork and exec, signals and migration.
PROGRAM=(counts all 12)

attach() {
	start_target "$WORKLOADS/$1" "${@:2}"
	start_recorder record --no-decode --pt=on -F 99 -p "$target"
	release_target
	wait "$recorder"
}

launch() {
	"$IPTBPF" record --no-decode --pt=on -F 99 -- "$WORKLOADS/$1" "${@:2}"
}

whole_machine() {
	"$IPTBPF" system-wide --no-decode --pt=on -F 0 --no-wait-stacks -- "$WORKLOADS/$1" "${@:2}"
}

# The calls of fib on each thread of the program, in ascending order.
fib_by_thread() {
	local tid

	"$IPTBPF" decode --format=sideband iptbpf.data | grep -E ' (task|fork|exec) .*comm="counts"' |
		field_of tid | sort -u |
		while read -r tid; do calls_of iptbpf.data fib --tid "$tid"; done | sort -n | xargs
}

assert_exact() {
	in_lab "$@" "${PROGRAM[@]}" >output
	# Real machines run other programs, whose code a system-wide recording need not have.
	[[ ${LAB_KERNEL:-} == hardware && $1 == whole_machine ]] || assert_intact iptbpf.data
	# fib(12) is 465 calls. The child makes it twice; the main thread 3 times, and 20 of fib(10).
	assert_equal "$(fib_by_thread)" "465 465 465 465 930 $((3 * 465 + 20 * 177))"
	assert_equal "$(calls_of iptbpf.data deep)" 201
	assert_equal "handled=$(calls_of iptbpf.data in_handler)" "$(grep handled output)"
}

# bats test_tags=each-kernel
@test "record -p counts every call" {
	assert_exact attach
}

@test "record -- counts every call" {
	assert_exact launch
}

# bats test_tags=each-kernel
@test "system-wide counts every call" {
	assert_exact whole_machine
}

# bats test_tags=only:oldest
@test "Perfetto shows each call as a slice, nested, on its own thread" {
	require_perfetto
	in_lab "$IPTBPF" record --pt=on -- "$WORKLOADS/counts" threads 12
	assert_perfetto_loads iptbpf.data/trace.fxt
	run -0 assert_perfetto_loads iptbpf.data/timeline.fxt \
		"select count(*), max(depth) - min(depth) + 1 from slice where name = 'fib' group by track_id" \
		"select count(*) from slice s join slice p on s.parent_id = p.id
			where s.name = 'fib' and p.name = 'worker'" \
		"select count(*) from slice where dur < 0"
	assert_equal "$(xargs <<<"$output")" "465 12 465 12 465 12 465 12 4 0"
}
