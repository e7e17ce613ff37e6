#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# A killed recorder, a full disk and reused pids, with PT running.

load ../support/lab

no_programs_loaded() {
	local programs

	programs=$(bpftool prog show) && [[ $programs != *" tracing "* ]]
}

kill_and_record_again() {
	spawn "$WORKLOADS/counts" forever 10
	target=$!
	start_recorder record --no-decode --pt=on -F 99 --pin /sys/fs/bpf/mishaps -o killed -p "$target"
	sleep 2
	assert_recorder_ends_with 137 KILL
	assert_runs_on "$target"
	wait_until no_programs_loaded
	# A per-task PT event that stayed behind would shut out these CPU-wide ones.
	kill -STOP "$target"
	"$IPTBPF" system-wide --no-decode --pt=on -F 0 --no-wait-stacks --pin /sys/fs/bpf/mishaps -- "$WORKLOADS/counts-static" fib 12
	assert_silent find /sys/fs/bpf -name 'iptbpf*'
}

fill_the_disk() {
	mkdir disk
	mount -t tmpfs -o size=6m disk disk
	spawn "$WORKLOADS/counts-static" forever 10
	target=$!
	start_recorder record --no-decode --pt=on -F 99 -o disk/out -p "$target" 2>messages
	sleep 1.5
	dd if=/dev/zero of=disk/filler bs=64k 2>/dev/null || true
	wait_until grep -q 'No space left' messages
	stop_recorder 2>/dev/null || echo $? >status
	assert_runs_on "$target"
	cp -a disk/out iptbpf.data
	umount disk
}

# as_pid_5000 COMMAND...
as_pid_5000() {
	echo 4999 >/proc/sys/kernel/ns_last_pid
	"$@" &
	wait 5000
}

reuse_a_pid() {
	mkfifo turn
	(
		read -r <turn
		as_pid_5000 "$WORKLOADS/counts" fib 10
		echo >turn
		read -r <turn
		as_pid_5000 "$WORKLOADS/counts-static" fib 12
	) &
	start_recorder record --no-decode --pt=on -F 99 -p $!
	echo >turn
	read -r <turn
	as_pid_5000 "$WORKLOADS/split"
	echo >turn
	wait "$recorder"
}

# bats test_tags=only:oldest
@test "SIGKILL leaves no program or event behind, and a trace that decodes" {
	lab_only "it expects no other BPF program"
	LAB_BRING=bpftool in_lab kill_and_record_again
	assert_between "$(calls_of killed fib)" 177 100000000
	assert_equal "$(summary_of killed errors)" 0
	assert_equal "$(calls_of iptbpf.data fib)" 465
}

# bats test_tags=only:newest
@test "a full disk is reported, harms nobody, and keeps what came before" {
	in_lab fill_the_disk
	assert_equal "$(<status)" 1
	assert_between "$(calls_of iptbpf.data fib)" 177 100000000
	assert_equal "$(summary_of iptbpf.data errors)" 0
}

# bats test_tags=only:newest
@test "a reused pid is a new process, and a stranger that gets it is not traced" {
	lab_only "it chooses pids"
	in_lab reuse_a_pid
	assert_intact iptbpf.data
	assert_equal "$("$IPTBPF" report --format=json --pid 5000 iptbpf.data |
		jq -c '[.functions[] | select(.name == "fib") | [.module, .calls]] | sort')" \
		'[["counts",177],["counts-static",465]]'
	"$IPTBPF" decode --format=sideband iptbpf.data >sideband
	refute_line '["/]split"' grep -v bystander=1 sideband
}
