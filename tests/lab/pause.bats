#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# PT pauses while its target is stopped.

load ../support/puppets

pt_bytes() {
	cat iptbpf.data/trace.cpu*.pt | wc -c
}

# bystander_while_stopped STOP CONTINUE: both are commands that get the target's pid.
bystander_while_stopped() {
	start_target "$WORKLOADS/counts" fib 12
	start_recorder system-wide --no-decode --pt=on -F 0 --no-wait-stacks -p "$target"
	"$1" "$target"
	wait_until session_is paused
	pt_bytes >before
	"$WORKLOADS/counts" threads 30
	pt_bytes >after
	"$2" "$target"
	wait_until session_is running
	release_target
	wait "$recorder"
}

stop() { kill -STOP "$1"; }
resume() { kill -CONT "$1"; }

freeze() {
	mkdir /sys/fs/cgroup/frozen
	echo "$1" >/sys/fs/cgroup/frozen/cgroup.procs
	echo 1 >/sys/fs/cgroup/frozen/cgroup.freeze
}

thaw() { echo 0 >/sys/fs/cgroup/frozen/cgroup.freeze; }

assert_bystander_left_out() {
	assert_equal "$(<after)" "$(<before)"
	assert_equal "$(calls_of iptbpf.data fib)" 465
	assert_equal "$(records_of iptbpf.data pause | wc -l) $(records_of iptbpf.data resume | wc -l)" "1 1"
	assert_contains "$(records_of iptbpf.data gap)" cause=resume
}

# A thread shows as stopped a moment before it leaves its CPU, and only the latter is a pause.
has_stopped_off_cpu() {
	has_state "$1" T && [[ $(<"/proc/$1/wchan") != 0 ]]
}

fifty_rounds() {
	start_target "$WORKLOADS/counts" stops 10
	echo "$target" >pid
	start_recorder "$1" --no-decode --pt=on -F 0 --no-wait-stacks -p "$target"
	release_target
	for _ in {1..50}; do
		wait_until has_stopped_off_cpu "$target"
		kill -CONT "$target"
	done
	wait "$recorder"
}

assert_fifty_marks() {
	assert_equal "$(records_of iptbpf.data pause | wc -l) $(records_of iptbpf.data resume | wc -l)" "50 50"
	assert_equal "$(summary_of iptbpf.data errors --pid "$(<pid)")" 0
}

# bats test_tags=only:oldest
@test "a busy bystander adds nothing while the target is stopped" {
	in_lab bystander_while_stopped stop resume
	assert_bystander_left_out
}

# bats test_tags=only:newest
@test "a busy bystander adds nothing while the target's cgroup is frozen" {
	lab_only "it makes a cgroup"
	in_lab bystander_while_stopped freeze thaw
	assert_bystander_left_out
}

exit_behind_the_recorders_back() {
	start_target "$WORKLOADS/counts" fib 12
	start_recorder system-wide --no-decode --pt=on -F 0 -p "$target"
	stop "$target"
	wait_until session_is paused
	stop "$recorder"
	wait_until has_state "$recorder" T
	resume "$target"
	release_target
	wait "$target"
	resume "$recorder"
	wait "$recorder"
}

# bats test_tags=only:oldest
@test "a target that resumes and exits before the recorder notices leaves a gap" {
	in_lab exit_behind_the_recorders_back
	assert_contains "$(records_of iptbpf.data gap)" cause=resume
}

# bats test_tags=each-kernel
@test "record loses nothing over 50 stops" {
	in_lab fifty_rounds record
	assert_fifty_marks
	assert_intact iptbpf.data
	assert_equal "$(calls_of iptbpf.data fib) $(summary_of iptbpf.data gaps)" "$((50 * 177)) 0"
}

# How many times the target resumed inside a gap. One gap can cover several rounds.
rounds_with_gap() {
	"$IPTBPF" decode --format=sideband iptbpf.data | awk '
		$2 == "resume" { resumed[++rounds] = $1 * 1e9 }
		$2 == "gap" && / cause=resume/ {
			from[++gaps] = $1 * 1e9
			sub(/.* end_ns=/, "")
			to[gaps] = $1 + 0 ? $1 + 0 : 1e19
		}
		END {
			for (round in resumed)
				for (gap in from)
					if (from[gap] - 1000 <= resumed[round] && resumed[round] <= to[gap]) {
						count++
						break
					}
			print count + 0
		}'
}

# bats test_tags=only:oldest
@test "system-wide decodes 50 stops, and marks what it misses at resume" {
	in_lab fifty_rounds system-wide
	assert_fifty_marks
	# Each round races with tracing's return, and may lack calls only if it has a gap.
	marked=$(rounds_with_gap)
	assert_between "$(calls_of iptbpf.data fib)" $(((50 - marked) * 177)) $((50 * 177))
}

# Only the target runs on the traced CPU, so asking the recorder is quick.
rounds_that_wait_for_tracing() {
	taskset -p 1 $$
	start_puppets
	order pin 1
	start_recorder system-wide --no-decode --pt=on -F 0 --no-wait-stacks -C 1 -p "$target"
	for _ in {1..10}; do
		kill -STOP "$target"
		wait_until session_is paused
		kill -CONT "$target"
		wait_until session_is running
		order fib 10
	done
	stop_recorder
}

# bats test_tags=only:oldest
@test "system-wide misses no call once tracing is back, after each of 10 stops" {
	in_lab rounds_that_wait_for_tracing
	assert_fib iptbpf.data $((10 * 177))
	assert_equal "$(records_of iptbpf.data gap | grep -c cause=resume)" 10
}
