# SPDX-License-Identifier: BSD-2-Clause
# Recordings of tests/workloads/waiter.c, and what must be in them on any kernel. The recorders write
# their messages to the file "log", and the workload writes what it knows to "truth".

# record_waiter ARGUMENT...
record_waiter() {
	"$IPTBPF" record --pt=off --no-decode -- "$WORKLOADS/waiter" "$@" >truth 2>log
}

# assert_long_waits_have_stacks SLEEPS: the workload's long sleeps are all there, with whole stacks.
# Each takes 10 ms at least, less the moment before the thread blocks, and at most what the
# workload measured, plus any short waits that a sampled one in there stands for.
assert_long_waits_have_stacks() {
	local kind ns=0

	for kind in blocked runnable; do
		ns=$((ns + $("$IPTBPF" report -q --format=folded --weight=$kind |
			awk '/^waiter;_start;.*;main;query_database;usleep;/ { ns += $NF } END { printf "%.0f", ns }')))
	done
	assert_between "$ns" $(($1 * 9000000)) $(($(awk '/^query_database/ { print $3 }' truth) + $1 * 500000))
}

exec_deadlock() {
	exec "$WORKLOADS/waiter" deadlock >truth
}

all_threads_sleep() {
	local thread

	for thread in /proc/"$1"/task/*; do has_state "${thread##*/}" S || return; done
}

# start_deadlock: sets $target once both of its threads are stuck.
start_deadlock() {
	spawn exec_deadlock
	target=$!
	wait_until test -s truth
	wait_until all_threads_sleep "$target"
}

# assert_deadlock_shown RECORDING: each thread has one wait, in the function that wants the lock.
assert_deadlock_shown() {
	"$IPTBPF" report --format=folded --weight=blocked "$1" | grep "^waiter;" >stacks
	assert_equal "$(sed -E 's/.*;((main;transfer|audit);)_*pthread_mutex_lock.*/\1/' stacks | sort | xargs)" \
		"audit; main;transfer;"
	assert_equal "$("$IPTBPF" report --format=json "$1" | jq .no_stack_ns)" 0
}

# assert_files_named: every wait of "waiter files" says its system call and its file.
assert_files_named() {
	records_of iptbpf.data sample | sed -nE 's/.* system_call=([^ ]*) .*file="([^"]*)".*/\1 \2/p' >named
	assert_equal "$(wc -l <truth)" 7
	# The kernel of arm64 has only the later forms of these two.
	[[ ${LAB_ARCH:-} != arm64 ]] || sed -i 's/^poll/ppoll/; s/^epoll_wait/epoll_pwait/' truth
	assert_equal "$(grep -vxFf named truth)" ""
}

# assert_kernel_time_told_apart: most samples of each function of "waiter kernel" are of its own kind.
assert_kernel_time_told_apart() {
	assert_equal "$("$IPTBPF" report --format=json | jq -r '.functions[] |
		select(.name | IN("compute", "touch_pages", "read_zeros")) |
		"\(.name):\(.system_call_samples * 2 > .samples),\(.page_fault_samples * 2 > .samples)"' | sort | xargs)" \
		"compute:false,false read_zeros:true,false touch_pages:false,true"
}
