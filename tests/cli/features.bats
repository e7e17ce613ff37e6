#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# A kernel that lacks a field or a tracepoint costs the features that use it, and no others.

load ../support/helpers
load ../support/other-kernel

EVERYTHING="cr3 switch wakeup wait-stack sample whole-stack trigger-stack"
# The features that need to reach another task's memory.
LATE_STACKS="a stack for every long wait, stacks of waits that go on, files and sockets of waits"
BLAME="sources of wakeups, stacks of wakers, holders of CPUs, throttles of cgroups"

setup() {
	require_root
	common_setup
}

# record_server EDITS: each of the server's three slow requests is in the one snapshot.
record_server() {
	run -0 --separate-stderr with_btf "$1" "$IPTBPF" record --pt=off --no-decode --trigger serve \
		--slower-than 1ms --snapshots 1 -- "$WORKLOADS/server" 50 8
	assert_contains "$stderr" "1 call of serve"
	warnings=$(grep warning: <<<"$stderr" || true)
}

# contents: those words of $EVERYTHING that the snapshot holds.
contents() {
	local word pattern

	"$IPTBPF" decode -q --format=sideband iptbpf.data/snapshot-1 >listing
	"$IPTBPF" report -q --format=folded iptbpf.data/snapshot-1 >>listing || true
	while read -r word pattern; do
		! grep -qE "$pattern" listing || echo "$word"
	done <<END | xargs
cr3 cr3=0x[1-9a-f]
switch ^\S+ switch
wakeup ^\S+ wakeup
wait-stack ^\S+ sample .*cause=.?switch
sample ^\S+ sample .*cause=.?timer
whole-stack ;main;serve;handle_request;compress_body
trigger-stack ^\S+ sample .*cause=.?trigger
END
}

# assert_left_out EDITS LINE WORD...: the one warning is LINE, the decoder says the same, and only those
# words of $EVERYTHING are missing from the recording.
assert_left_out() {
	record_server "$1"
	assert_equal "$warnings" "iptbpf: warning: recording without $2"
	refute_contains "$stderr" "nothing lost"
	assert_equal "$(contents)" "$(xargs -n1 <<<"$EVERYTHING" | grep -vxF "$(printf '%s\n' "${@:3}")" | xargs)"
	run -0 --separate-stderr "$IPTBPF" decode --format=summary iptbpf.data/snapshot-1
	assert_equal "$stderr" "iptbpf: warning: this recording was made without $2"
	left_out=("$1" "$2")
}

# assert_doctor_agrees [LINE]: with the last assert_left_out. doctor tries every feature, which takes
# many loads, and says LINE if it loses one that the recording did not use.
assert_doctor_agrees() {
	run -0 with_btf "${left_out[0]}" "$IPTBPF" doctor --json
	assert_equal "$(finding bpf ok) $(finding bpf_features ok)" "true false"
	assert_equal "$(finding bpf_features detail)" "recording without ${1:-${left_out[1]}}"
}

@test "the recorder's timeline job does not repeat what was left out" {
	run -0 --separate-stderr with_btf btf_trace_sched_waking=gone "$IPTBPF" record --pt=off \
		--trigger serve --slower-than 1ms --snapshots 1 -- "$WORKLOADS/server" 50 8
	[[ -s iptbpf.data/snapshot-1/timeline.fxt ]]
	assert_equal "$(grep -c 'without wakeups' <<<"$stderr")" 1
}

@test "this kernel allows every feature" {
	record_server ""
	assert_equal "$warnings" ""
	assert_equal "$(contents)" "$EVERYTHING"
	run -0 "$IPTBPF" doctor --json
	assert_equal "$(finding bpf_features ok)" true
}

@test "without mm_struct.pgd, CR3s are lost, and the stacks of waits are taken as they begin" {
	assert_left_out mm_struct.pgd=gone "CR3 values, $LATE_STACKS, stacks of wakers (the kernel has no usable field mm_struct.pgd)" cr3
	assert_doctor_agrees
	assert_equal "$(finding cr3 ok) $(finding samples ok)" "false true"
}

@test "without sched_switch, all scheduling is lost, and the recording says so" {
	assert_left_out btf_trace_sched_switch=gone "context switches, recovery of skipped execs and exits, \
wakeups, pauses for frozen cgroups, snapshots of unwound calls, stacks of waits, $LATE_STACKS, $BLAME (the kernel has no tracepoint sched_switch)" switch wakeup wait-stack
	assert_equal "$(records_of iptbpf.data start | field_of has_scheduling)" 0
}

@test "so it is without a field that only scheduling reads" {
	assert_left_out task_struct.on_cpu=gone "context switches, recovery of skipped execs and exits, \
wakeups, pauses for frozen cgroups, stacks of waits, $LATE_STACKS, $BLAME (the kernel has no usable field task_struct.on_cpu)" switch wakeup wait-stack
}

@test "without sched_waking, only wakeups and what follows from them are lost" {
	assert_left_out btf_trace_sched_waking=gone "wakeups, $BLAME (the kernel has no tracepoint sched_waking)" wakeup
}

@test "without the bounds of the arguments, only the command lines of new programs are lost" {
	run -0 --separate-stderr with_btf mm_struct.arg_start=gone "$IPTBPF" record --pt=off --no-decode \
		--command-lines -- sleep 0.01
	assert_contains "$stderr" "recording without command lines of new programs (the kernel has no \
usable field mm_struct.arg_start)"
	assert_silent records_of iptbpf.data command_line
	assert_contains "$(records_of iptbpf.data exec)" sleep
}

@test "without the count of execs, nothing else is lost" {
	assert_left_out task_struct.self_exec_id=gone \
		"recovery of skipped execs and exits (the kernel has no usable field task_struct.self_exec_id)"
}

@test "without the cgroup freezer's field, nothing else is lost" {
	assert_left_out task_struct.frozen=gone \
		"pauses for frozen cgroups (the kernel has no usable field task_struct.frozen)"
}

@test "without sched_migrate_task, a runnable time has no holder" {
	assert_left_out btf_trace_sched_migrate_task=gone \
		"holders of CPUs, throttles of cgroups (the kernel has no tracepoint sched_migrate_task)"
	assert_silent records_of iptbpf.data/snapshot-1 occupant
}

@test "without a field of quotas only throttles are lost, and without quotas nothing is" {
	[[ $(bpftool btf dump file /sys/kernel/btf/vmlinux) == *"'throttle_count'"* ]] ||
		skip "this kernel has no quotas of CPU time"
	assert_left_out cfs_rq.throttle_count=gone \
		"throttles of cgroups (the kernel has no usable field cfs_rq.throttle_count)"
	record_server "task_group.cfs_bandwidth=gone cfs_rq.throttle_count=gone cfs_rq.throttled=gone"
	assert_equal "$warnings" ""
}

@test "without a field of sockets, waits name no file" {
	assert_left_out sock.sk_protocol=gone "files and sockets of waits (the kernel has no usable field sock.sk_protocol)"
}

@test "without a field that every stack needs, scheduling and triggers remain" {
	assert_left_out task_struct.in_execve=gone "recovery of skipped execs and exits, \
stack samples, snapshots of unwound calls, stacks of waits, $LATE_STACKS, stacks of wakers, stacks at triggers, \
stacks of code that has no frame pointers, interpreted frames (the kernel has no usable field task_struct.in_execve)" \
		wait-stack sample whole-stack trigger-stack
	assert_doctor_agrees
	assert_equal "$(finding samples ok) $(finding triggers ok)" "false true"
	assert_equal "$(records_of iptbpf.data start | field_of sample_hz)" 0
}

@test "two causes are told in one line" {
	line="wakeups, $BLAME (the kernel has no tracepoint sched_waking) and without snapshots of unwound \
calls, stacks of code that has no frame pointers (the kernel has no usable field mm_struct.start_stack)"
	assert_left_out "mm_struct.start_stack=gone btf_trace_sched_waking=gone" "$line" wakeup whole-stack
	assert_doctor_agrees "${line/unwound calls/unwound calls, timed calls}"
}

@test "a refusal of any other kind is given in the verifier's words" {
	record_server task_struct.prio:u64
	assert_contains "$warnings" "context switches"
	assert_contains "$warnings" "(the kernel's verifier says '"
	assert_equal "$(contents)" "cr3 sample whole-stack trigger-stack"
}

@test "a signal trigger that cannot work is refused, and costs other recordings nothing" {
	assert_refused 1 "no tracepoint signal_generate" with_btf btf_trace_signal_generate=gone \
		"$IPTBPF" record --pt=off --trigger-signal SEGV -- touch ran
	[[ ! -e ran && ! -e iptbpf.data ]]
	record_server btf_trace_signal_generate=gone
	assert_equal "$warnings$(contents)" "$EVERYTHING"
}

@test "so is a trigger on calls" {
	[[ $(readlink /proc/self/ns/pid) == 'pid:[4026531836]' ]] ||
		skip "in a nested pid namespace every recording needs the field that this takes away"
	assert_refused 1 "no usable field task_struct.group_leader" with_btf task_struct.group_leader=gone \
		"$IPTBPF" record --pt=off --trigger serve -- "$WORKLOADS/server"
	[[ ! -e iptbpf.data ]]
	run -0 with_btf task_struct.group_leader=gone "$IPTBPF" doctor --json
	assert_equal "$(finding bpf ok) $(finding triggers ok)" "true false"
}

@test "a required piece that is missing is named, by record and doctor alike" {
	while read -r edit cause; do
		assert_refused 1 "$cause; " with_btf "$edit" "$IPTBPF" record --pt=off -- touch ran
		run -0 with_btf "$edit" "$IPTBPF" doctor --json
		assert_equal "$(finding bpf ok) $(finding bpf detail)" "false $cause"
	done <<END
task_struct.exit_code=gone the kernel has no usable field task_struct.exit_code
task_struct.start_time:fl_owner_t the kernel has no usable field task_struct.start_time
btf_trace_sched_wakeup_new=gone the kernel has no tracepoint sched_wakeup_new
bpf_iter_task=gone the kernel has no BPF iterator task
END
	[[ ! -e ran && ! -e iptbpf.data ]]
}

@test "every integer field may change its width and sign" {
	mapfile -t fields < <(awk '/^(typedef )?struct/ { type = $1 == "typedef" ? "atomic_t" : $2 }
		/^\tNUMBER/ && !/:/ { sub(/;.*/, ""); print type "." $NF }' "$ROOT/vmlinux.h")
	assert_between "${#fields[@]}" 15 1000
	for type in u8 s8; do
		run -0 with_btf "${fields[*]/%/:$type}" "$IPTBPF" doctor --json
		assert_equal "$(finding bpf_features detail)" "the kernel allows all of them"
	done
}

@test "narrower fields give the same recording" {
	record_server "task_struct.on_cpu:s8 task_struct.prio:u8 task_struct.exit_code:u16 atomic_t.counter:s16"
	assert_equal "$warnings$(contents)" "$EVERYTHING"
	# The status lies in the second byte, so a field of one byte must read as 0.
	run -7 with_btf task_struct.exit_code:u8 "$IPTBPF" record --pt=off --no-decode -- sh -c 'exit 7'
	assert_equal "$(records_of iptbpf.data exit | field_of status)" 0
	run -7 with_btf task_struct.exit_code:u16 "$IPTBPF" record --pt=off --no-decode -- sh -c 'exit 7'
	assert_equal "$(records_of iptbpf.data exit | field_of status)" $((7 << 8))
}

@test "whatever the limit on open files, a recording works or names that limit" {
	local refusals=0 limit

	for ((limit = 8; ; limit += 2)); do
		run setpriv --bounding-set=-sys_resource prlimit --nofile="$limit" \
			"$IPTBPF" record --pt=off --no-decode -- true 3>&- 4>&-
		((status)) || break
		assert_equal "$status" 1
		assert_contains "$output" "open files"
		refusals=$((refusals + 1))
	done
	assert_between "$refusals" 10 10000
	assert_intact iptbpf.data
}

# libbpf would go on without it, and the verifier then has far more to do.
@test "the kernel accepts the programs' BTF" {
	"$IPTBPF" record -vv --pt=off --no-decode -- true 2>log
	refute_line 'Error loading .BTF' cat log
}
