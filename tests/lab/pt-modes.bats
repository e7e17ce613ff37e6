#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# shellcheck disable=SC2154 # The helpers set variables.
# Who is traced, and into which buffer. fib(10) makes 177 calls, and fib(12) makes 465.

load ../support/puppets

born_and_dead() {
	start_puppets
	order spawn 1
	echo "$answer" >early
	record_puppets --mode=thread
	order spawn 1
	echo "$answer" >late
	wait_until has_buffers 3
	order fib 10 "$(<early)"
	order fib 12 "$(<late)"
	order end "$(<early)"
	wait_until has_buffers 2
	order fib 12 "$(<late)"
	stop_recorder
}

# bats test_tags=each-kernel
@test "thread mode gives each thread a file, from its birth to its death" {
	in_lab born_and_dead
	[[ -s iptbpf.data/trace.thr$(<early).pt && -s iptbpf.data/trace.thr$(<late).pt ]]
	assert_fib iptbpf.data 177 --tid "$(<early)"
	assert_fib iptbpf.data 930 --tid "$(<late)"
	assert_contains "$(records_of iptbpf.data gap)" "stream=$(<late) cause=thread_start offset=0"
}

# bats test_tags=only:newest
@test "thread mode traces a command from its first instruction" {
	in_lab "$IPTBPF" record --no-decode --mode=thread -- "$WORKLOADS/counts-static" fib 12
	assert_fib iptbpf.data 465
	assert_equal "$(calls_of iptbpf.data __libc_start_call_main)" 1
}

lone_thread() {
	start_puppets
	order spawn 1
	start_recorder record --no-decode -t "$target" --mode="$1" -o "$1"
	order spawn 1
	order all 12
	order fib 10
	stop_recorder
}

# bats test_tags=only:oldest
@test "-t traces that thread, and neither its siblings nor its children" {
	for mode in cpu thread; do
		in_lab lone_thread $mode
		assert_fib $mode 177
	done
}

crowd() {
	start_puppets
	order spawn 500
	ulimit -Sn 256
	record_puppets --mode="$1" --buffer-size="$2" -o "$1"
	order all 2
	stop_recorder
}

# bats test_tags=only:oldest
@test "500 threads are attached to, one buffer each" {
	in_lab crowd thread 16K
	assert_fib thread 1500
	assert_equal "$(wc -l <thread/trace.ptlist)" 501
}

# bats test_tags=only:newest
@test "500 threads are attached to, one buffer for each CPU" {
	in_lab crowd cpu 1M
	assert_fib cpu 1500
}

ticks_of() {
	awk '{ print $14 + $15 }' "/proc/$1/stat"
}

first_thread_leaves() {
	local before

	start_puppets
	record_puppets
	order leave
	order fib 12
	before=$(ticks_of "$recorder")
	sleep 1
	echo $(($(ticks_of "$recorder") - before)) >ticks
	stop_recorder
}

@test "a CPU's buffer outlives the first thread, and the recorder does not spin" {
	in_lab first_thread_leaves
	assert_fib iptbpf.data 465
	assert_between "$(<ticks)" 0 50
}

one_cpu() {
	taskset -p 1 $$
	start_puppets
	start_recorder system-wide --no-decode -F 0 --no-wait-stacks -C 1
	order fib 10
	order pin 1
	order fib 12
	stop_recorder
}

# bats test_tags=only:oldest
@test "system-wide -C traces only those CPUs" {
	in_lab one_cpu
	assert_equal "$(<iptbpf.data/trace.ptlist)" "1 trace.cpu1.pt"
	assert_fib iptbpf.data 465
}

one_cgroup() {
	echo +pids >/sys/fs/cgroup/cgroup.subtree_control
	mkdir -p /sys/fs/cgroup/chosen/inner
	start_puppets
	echo "$target" >/sys/fs/cgroup/chosen/inner/cgroup.procs
	start_recorder system-wide --no-decode -F 0 --no-wait-stacks --cgroup chosen
	"$WORKLOADS/counts-static" fib 10
	order fib 12
	order pin 1
	order fib 12
	stop_recorder
}

@test "system-wide --cgroup traces only that cgroup and those below it" {
	lab_only "makes a cgroup"
	in_lab one_cgroup
	assert_fib iptbpf.data 930
}

restart_with_child() {
	start_puppets
	record_puppets --mode="$1" -o "$1"
	order fork
	[[ $1 == cpu ]] || wait_until has_buffers 2
	order fib 10
	"$IPTBPF" ctl stop
	order fib 15
	"$IPTBPF" ctl start
	order fib 12
	stop_recorder
}

@test "after stop and start, a child that was forked meanwhile is still traced" {
	for mode in cpu thread; do
		in_lab restart_with_child $mode
		assert_fib $mode 642
	done
}

single_threads() {
	start_puppets
	order spawn 1
	tid=$answer
	record_puppets --mode=thread
	order fib 10 "$tid"
	"$IPTBPF" ctl start -t "$tid" 2>twice && return 1
	"$IPTBPF" ctl stop -t "$tid"
	order fib 15 "$tid"
	order fib 10
	"$IPTBPF" ctl start -t "$tid"
	order fib 12 "$tid"
	stop_recorder

	record_puppets -o shared
	"$IPTBPF" ctl stop -t "$tid" 2>alone && return 1
	stop_recorder
}

# bats test_tags=only:oldest
@test "single threads stop and start, but not in a per-CPU trace" {
	in_lab single_threads
	assert_fib iptbpf.data 819
	assert_contains "$(records_of iptbpf.data gap)" cause=stopped
	assert_contains "$(<twice)" "traced already"
	assert_contains "$(<alone)" "--mode=thread"
}

only_one_thread() {
	start_puppets
	order spawn 1
	tid=$answer
	"$IPTBPF" ctl init --no-decode -F 0 --mode=thread -p "$target"
	"$IPTBPF" ctl start -t "$tid"
	order fib 10
	order fib 12 "$tid"
	"$IPTBPF" ctl stop reset
}

# bats test_tags=only:newest
@test "start -t in a session that is not running traces that thread alone" {
	in_lab only_one_thread
	assert_fib iptbpf.data 465
}
