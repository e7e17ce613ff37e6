#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# What every supported kernel must record. The guest records and the host checks. No check depends
# on how fast either runs.

load ../support/lab
load ../support/blame
load ../support/calls
load ../support/snapshots
load ../support/waits

# Each recorder writes its messages to the file "log", which bats shows if the test fails.
teardown() {
	common_teardown
	[[ ! -e log ]] || cat log
}

# A warning may mean that the recorder went without a BPF program.
assert_clean_recording() {
	local log

	log=$(<log)
	assert_contains "$log" "nothing lost."
	refute_contains "$log" warning
	assert_intact iptbpf.data
	assert_accounted iptbpf.data
}

START_UP='_start;__libc_start_main;libc'

# stacks_ending_in FRAMES OPTION...: each distinct one, whole or not. A recursion of fib counts as one
# frame, and libc's own has one name, whether or not its debug symbols are installed.
stacks_ending_in() {
	"$IPTBPF" report --format=folded "${@:2}" | sed -E 's/^[^;]*;//; s/ [0-9]+$//; s/(;fib)+/;fib/
		s/;(__libc_start_call_main|libc\.so[^;]*);/;libc;/' | grep ";$1\$" | sort -u
}

# bats test_tags=arm64:16k,each-kernel
@test "the guest runs the kernel that was asked for" {
	expected=$("$ROOT/tests/lab/lab" prepare)
	run -0 in_lab uname -r
	assert_equal "$output" "$expected"
	if [[ $LAB_KERNEL == newest ]]; then
		printf '%s\n' 6.19 "$output" | sort -V --check
	else
		assert_equal "$(cut -d. -f1,2 <<<"$output")" "${LAB_KERNEL%-16k}"
	fi
}

# bats test_tags=each-kernel
@test "doctor says yes to everything but PT, and on arm64 stepping" {
	lacking='["pt"]'
	[[ ${LAB_ARCH:-} != arm64 ]] || lacking='["pt","step"]'
	run -0 --separate-stderr in_lab iptbpf doctor --json
	assert_equal "$stderr" ""
	assert_equal "$(jq -c '[.checks[] | select(.ok | not).name]' <<<"$output")" "$lacking"
	jq -e '["bpf", "cr3", "samples", "kernel_symbols", "triggers", "step"] - [.checks[].name] == []' \
		<<<"$output"
}

has_a_hundred_samples() {
	[[ $(iptbpf ctl status --json) =~ \"samples\":\ [0-9]{3} ]]
}

sample_fib() {
	start_target "$WORKLOADS/counts" forever
	start_recorder record --no-decode -p "$target" 2>log
	release_target
	wait_until has_a_hundred_samples
	stop_recorder
}

# bats test_tags=each-kernel
@test "samples have whole stacks" {
	in_lab sample_fib
	assert_clean_recording
	assert_equal "$(stacks_ending_in fib)" "$START_UP;main;run_forever;fib"
}

exec_relay() {
	exec "$WORKLOADS/relay" <laps >runner {laps}>&-
}

# start_relay OPTION...: with a recorder. Each line written to $laps is a lap; closing it ends both.
start_relay() {
	mkfifo laps
	exec {laps}<>laps
	start_target exec_relay
	echo "$target" >pid
	wait_until test -s runner
	start_recorder record --no-decode -p "$target" "$@" 2>log {laps}>&-
	rm laps
	release_target
}

relay_five_laps() {
	start_relay
	seq 5 >&"$laps"
	exec {laps}>&-
	wait "$recorder"
}

# bats test_tags=each-kernel
@test "waits have their stack and their waker" {
	in_lab relay_five_laps
	assert_clean_recording
	assert_equal "$(stacks_ending_in 'await_baton;read' --weight=blocked)" \
		"$START_UP;main;await_baton;read"
	assert_equal "$(records_of iptbpf.data wakeup | grep -c " tid=$(<pid) .* waker_tid=$(<runner) ")" 5
}

@test "every long wait has its stack beside two chatty threads" {
	in_lab record_waiter chatter 3
	assert_clean_recording
	assert_long_waits_have_stacks 3
}

attach_to_deadlock() {
	start_deadlock
	iptbpf record --no-decode -p "$target" --duration 100ms 2>log
}

@test "the threads of a deadlock have their stacks" {
	in_lab attach_to_deadlock
	assert_clean_recording
	assert_contains "$(<log)" "2 threads waiting throughout"
	assert_deadlock_shown iptbpf.data
}

@test "waits name their files and sockets" {
	in_lab record_waiter files .
	assert_clean_recording
	assert_files_named
}

@test "system calls and page faults are told from computing" {
	in_lab record_waiter kernel 200
	assert_clean_recording
	assert_kernel_time_told_apart
}

@test "a sender on loopback and a task in a page fault are wakers, and a task under a timer is none" {
	in_lab record_wakers tcp udp fault crash timer
	assert_clean_recording
	assert_woken_by_backend tcp "write < send_reply < run_backend"
	assert_woken_by_backend udp "write < send_reply < run_backend"
	assert_woken_by_backend fault "touch_page < run_backend"
	assert_only_waker crash backend
	assert_woken_by_timers
}

@test "a waker outside the target has its whole stack, though it exits at once" {
	in_lab record_outside_client
	assert_clean_recording
	assert_outside_stack
}

@test "a runnable time names the process that had the CPU" {
	in_lab record_beside_hog
	assert_clean_recording
	assert_hog_is_occupant
}

has_two_threads() {
	[[ $(<"/proc/$target/status") == *$'Threads:\t2'* ]]
}

was_throttled_often() {
	[[ $(<"$1/cpu.stat") =~ nr_throttled\ ([89]|[0-9]{2}) ]]
}

# Both threads are on one CPU, so one is throttled as it runs, and the other in the queue.
record_under_quota() {
	local group=/sys/fs/cgroup/quota

	echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
	mkdir -p $group/inner
	echo +cpu >$group/cgroup.subtree_control
	spawn taskset 2 "$WORKLOADS/wakers" compute 1000000
	target=$!
	echo "$target" >$group/inner/cgroup.procs
	wait_until has_two_threads
	start_recorder record --no-decode -F 0 -p "$target" 2>log
	echo 30000 150000 >$group/cpu.max
	wait_until was_throttled_often $group
	echo max >$group/cpu.max
	# Each thread must get the CPU to die, which ends its last throttle.
	kill "$target"
	wait "$recorder"
	wait "$target" || true
	cp $group/cpu.stat .
	rmdir $group/inner $group
}

@test "a cgroup's throttles last as long as the kernel's own count says" {
	in_lab record_under_quota
	assert_clean_recording
	counted_us=$(awk '$1 == "throttled_usec" { print $2 }' cpu.stat)
	span_sums throttle | tee sums
	assert_equal "$(wc -l <sums)" 2
	while read -r _ sum_us; do
		assert_between "$sum_us" $((counted_us / 2)) $((counted_us * 5 / 4))
	done <sums
}

sleep_on_chosen_cpu() {
	iptbpf system-wide --no-decode -C 1 -- taskset 2 "$WORKLOADS/server" 5 8 2>log
}

@test "so they have in a recording of chosen CPUs" {
	in_lab sleep_on_chosen_cpu
	assert_contains "$("$IPTBPF" report --format=folded --weight=blocked)" ";handle_request;retry_backend;"
}

snapshot_three_laps() {
	start_relay --trigger await_baton --slower-than 50ms
	for lap in 1 2 3; do
		echo >&"$laps"
		wait_until test -d "iptbpf.data/snapshot-$lap"
	done
	exec {laps}>&-
	wait "$recorder"
}

# bats test_tags=each-kernel
@test "three slow calls give three snapshots, each with the wait that explains it" {
	in_lab snapshot_three_laps
	assert_clean_recording
	assert_contains "$(<log)" $'\n3 calls of await_baton:'
	assert_equal "$(snapshot_count)" 3
	for lap in 1 2 3; do
		run -0 explanation_of "iptbpf.data/snapshot-$lap"
		assert_contains "$output" " on relay (tid $(<pid)), under main"
		grep -E "blocked in await_baton > read, at relay.c:[0-9]+, on [a-z_]*pipe[^,]*, woken by runner \(tid $(<runner)\)" <<<"$output"
	done
}

# Four threads on one CPU, so that a kernel that can preempt the probes' programs does so. Without
# --overhead 100, the emulator's speed would decide whether the probes' cost is warned of.
count_fib() {
	start_target taskset 1 "$WORKLOADS/counts" threads 14
	start_recorder record --no-decode -p "$target" --trigger fib --slower-than 1h --overhead 100 2>log
	release_target
	wait "$recorder"
}

# bats test_tags=each-kernel
@test "a trigger counts every call on four threads, and fast ones give no snapshot" {
	in_lab count_fib
	assert_clean_recording
	assert_contains "$(<log)" $'\n4,876 calls of fib:'
	assert_equal "$(snapshot_count)" 0
}

# A probe gives a process a private copy of its page of code.
private_code_kb() {
	awk '$2 ~ /^r.x/ { is_own = $6 ~ /server$/ } is_own && $1 == "Anonymous:" { print $2; exit }' "/proc/$1/smaps"
}

# probe_beside_twin CHILDREN [OPTION...]
probe_beside_twin() {
	local twin

	cp "$WORKLOADS/trigger-reach" server
	start_target ./server crowd 0
	twin=$target
	start_target ./server crowd "$1"
	start_recorder record --no-decode -p "$target" --with-children --trigger passed_to --slower-than 1h "${@:2}" 2>log
	echo "$(private_code_kb "$twin") $(private_code_kb "$target")" >private
	release_target
	wait "$recorder"
}

# bats test_tags=only:oldest
@test "without uprobe_multi, another process of a program that forks has no probe" {
	in_lab probe_beside_twin 2
	assert_equal "$(<private)" "0 4"
	assert_contains "$(<log)" $'\n2 calls of passed_to'
	refute_contains "$(<log)" "pay for the probes"
}

# bats test_tags=only:oldest
@test "without uprobe_multi, probes that would take over 128 perf events reach it, and the user is told" {
	in_lab probe_beside_twin 30 --trigger passing --trigger call_through
	assert_equal "$(<private)" "4 4"
	assert_contains "$(<log)" $'\n30 calls of passed_to'
	assert_contains "$(<log)" "other processes that map a probed file pay for the probes too"
}

time_calls() {
	iptbpf record --no-decode --calls t_catch,t_doomed,t_leaf --overhead 100 -- \
		"$WORKLOADS/call-trees" throw 2 2>log
}

# bats test_tags=each-kernel
@test "timed calls nest, and an exception ends one" {
	in_lab time_calls
	assert_clean_recording
	assert_equal "$(tree_of iptbpf.data)" "t_catch(t_doomed! t_leaf) t_catch(t_doomed! t_leaf)"
}

time_orders() {
	start_target "$WORKLOADS/trigger-names" orders
	start_recorder record --no-decode -p "$target" --overhead 100 --trigger usdt:shop:order__start \
		--until usdt:shop:order__done --trigger 'c*_order' --capture arg1:string,arg2 \
		--slower-than 250ms --stuck-after 1h --snapshots 100 2>log
	release_target
	wait "$recorder"
}

@test "spans between USDT probes are timed beside other triggers, with their arguments" {
	in_lab time_orders
	assert_contains "$(<log)" $'\n38 spans from usdt:shop:order__start to usdt:shop:order__done'
	assert_contains "$(<log)" $'\n38 calls of close_order'
	"$IPTBPF" report --format=json | jq -e 'any(.slow_calls[]; .captured == ["order 107", -107])'
}

count_moved_code() {
	iptbpf record --no-decode --trigger work --slower-than 1h --overhead 100 -- \
		"$WORKLOADS/trigger-mover" 2>log
}

# bats test_tags=only:amd64
@test "a trigger's hardware breakpoints count the calls of a program that moves its code" {
	in_lab count_moved_code
	assert_contains "$(<log)" $'\n300 calls of work:'
}

# On one CPU, so that waking the recorder preempts the program that reports a birth or an exit.
fork_on_one_cpu() {
	# shellcheck disable=SC2016
	taskset 1 iptbpf record --no-decode -F 0 -- bash -c \
		'for _ in {1..6}; do
			{ "$WORKLOADS/storm" processes 25; for _ in {1..5}; do "$WORKLOADS/storm" processes 0; done; } &
		done; wait' 2>log
}

@test "no birth or exit is missed where the kernel preempts the programs" {
	in_lab fork_on_one_cpu
	assert_clean_recording
	for kind in fork exec exit; do records_of iptbpf.data $kind | wc -l; done >counts
	assert_equal "$(xargs <counts)" "192 37 193"
}

exec_in_threads() {
	# shellcheck disable=SC2016
	unshare -pf --mount-proc taskset 1 iptbpf record --no-decode -F 0 -- bash -c \
		'for _ in {1..10}; do "$WORKLOADS/step-cases" exec-in-thread; done' 2>log
}

# bats test_tags=only:amd64
@test "in a pid namespace, the exec of a second thread names the id that it gave up" {
	in_lab exec_in_threads
	assert_clean_recording
	threads=$(records_of iptbpf.data fork | grep -vE ' pid=([0-9]+) tid=\1 ' | field_of tid | xargs)
	assert_equal "$(wc -w <<<"$threads")" 10
	assert_equal "$(records_of iptbpf.data exec | grep -vE ' tid=([0-9]+) .* old_tid=\1$' |
		field_of old_tid | xargs)" "$threads"
}

record_without_helper() {
	"$WORKLOADS/edit-btf" edited.btf bpf_func_id.BPF_FUNC_unspec=BPF_FUNC_task_pt_regs
	mount --bind edited.btf /sys/kernel/btf/vmlinux
	iptbpf record --no-decode -- sleep 0.1 2>log
	rm edited.btf
}

# Linux 5.10 lacks the helper that this edit promises, and so stands in for a kernel that drops one.
# bats test_tags=only:oldest
@test "a helper that the kernel lacks is named, and costs only what calls it" {
	in_lab record_without_helper
	assert_contains "$(<log)" "warning: recording without wakeups, stack samples, stacks of waits, "
	assert_contains "$(<log)" "(the kernel does not offer the helper bpf_get_current_task_btf)"
	assert_between "$(records_of iptbpf.data switch | wc -l)" 1 1000
}

crash() {
	ulimit -c 0
	iptbpf record --no-decode --trigger-signal SEGV -- "$WORKLOADS/trigger-tricks" crash 2>log
}

@test "a fatal signal gives a snapshot with its stack" {
	run -139 in_lab crash
	assert_clean_recording
	assert_equal "$(snapshot_count)" 1
	explanation_of iptbpf.data/snapshot-1 | grep -z 'SIGSEGV.*main > scribble'
}

dump_processes() {
	start_target "$WORKLOADS/counts"
	echo "$target" >pid
	start_recorder record --no-decode -p "$target" 2>log
	bpftool -j map dump name iptbpf_procs >map.json
	stop_recorder
}

list_descriptors() {
	start_target "$WORKLOADS/counts"
	start_recorder record --no-decode --trigger main --until fib --trigger fib --slower-than 1h \
		--capture "$(printf 'arg%d:string,' 1 2 3 4 5 6)return:string" --calls main --overhead 50 \
		-p "$target" 2>log
	cat "/proc/$recorder/fdinfo/"* >descriptors || true
	stop_recorder
}

# Older verifiers prune the least. What they verify makes up most of the recorder's start.
@test "the verifier needs under a tenth of its limit for any program" {
	[[ $LAB_KERNEL != 5.10 ]] || skip "Linux 5.10 does not tell how many instructions it verified"
	in_lab list_descriptors
	assert_clean_recording
	assert_between "$(awk '$1 == "verified_insns:" { print $2 }' descriptors | sort -n | tail -1)" 1000 100000
}

# bats test_tags=each-kernel
@test "bpftool shows the target's pid, name and CR3" {
	LAB_BRING=bpftool in_lab dump_processes
	assert_clean_recording
	entry=$(jq -ec "[.. | objects | select(.key == $(<pid)).value][0]" map.json)
	assert_equal "$(jq -r .comm <<<"$entry")" counts
	cr3=$(($(jq -r .cr3 <<<"$entry")))
	# A physical address, and so within the guest's 2 GiB. Those of an arm64 guest begin at 1 GiB.
	[[ ${LAB_ARCH:-} == arm64 ]] && memory=$((1 << 30)) || memory=0
	assert_between $((cr3 - memory)) 4096 $((1 << 31))
	assert_equal "$cr3" $(($(records_of iptbpf.data task | grep " pid=$(<pid) " | field_of cr3)))
}
