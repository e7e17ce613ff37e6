# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash disable=SC2154 # helpers.bash sets $target and $recorder.
# Recordings of tests/workloads/wakers.c and their checks, for this machine and for guests alike.

# A wait is seen only with both of its switches. Some hosts' kernels skip a switch's tracepoint now
# and then, so a test on the host asks for fewer than the workload's five.
: "${LEAST_LAPS:=5}"

# record_wakers KIND...: one recording, with a process named after each kind. Its status is theirs.
record_wakers() {
	# shellcheck disable=SC2016
	"$IPTBPF" record --pt=off --no-decode -- bash -c 'for kind; do
		ln -sf "$0" "$kind" && "./$kind" "$kind" || exit; rm "$kind"; done' "$WORKLOADS/wakers" "$@" 2>log
}

pid_of() {
	records_of iptbpf.data exec | grep " comm=\"$1\"" | field_of pid
}

# wakers_of KIND: "COUNT NAME" for each source or thread that ended a wait of that main thread. Only
# the workload's own waits count, and not those for its pages or for a lock of the kernel.
wakers_of() {
	"$IPTBPF" decode --format=sideband | sort -s -n -k1,1 | tr -d '"' | awk -v main="$(pid_of "$1")" '
		{ delete f; for (i = 3; i <= NF; i++) { split($i, pair, "="); f[pair[1]] = pair[2] } }
		f["comm"] { name[f["tid"]] = f["comm"] }
		f["tid"] != main { next }
		$2 ~ /wakeup$/ { waker = f["source"] ? f["source"] : name[f["waker_tid"]] }
		f["cause"] == "switch_out" {
			if (waker && (f["system_call"] ~ /^(wait4|clock_nanosleep|pwrite64)$/ ||
				(f["system_call"] == "read" && waker != "disk")))
				print waker
			waker = ""
		}' | sort | uniq -c | xargs
}

# assert_only_waker KIND NAME [LEAST MOST]
assert_only_waker() {
	local count name deferred

	read -r count name <<<"$(wakers_of "$1")"
	deferred=$(grep -c "^$1: left to ksoftirqd" log) && deferred=" $deferred network" || deferred=
	assert_equal "$name" "$2$deferred" && assert_between "$count" "${3:-$LEAST_LAPS}" "${4:-5}"
}

# A nap may be over before its thread has left the CPU.
assert_woken_by_timers() {
	assert_only_waker timer timer 20 200
}

# assert_waker_stacks FRAMES [OPTION...]: in each lap, a waker's stack on the timeline begins so.
assert_waker_stacks() {
	"$IPTBPF" decode -q -o part.fxt "${@:2}" || return
	assert_between "$(tr -s '\0' '\n' <part.fxt | grep -a -A12 'wakes ' |
		grep -acE "^(__GI_|__libc_|_)*$1")" "$LEAST_LAPS" 5
}

# assert_woken_by_backend KIND FRAMES
assert_woken_by_backend() {
	assert_only_waker "$1" backend && assert_waker_stacks "$2" --pid "$(pid_of "$1")"
}

exec_server() {
	exec "$WORKLOADS/wakers" serve >port
}

# Sets $target, and leaves its port in the file "port".
start_server() {
	spawn exec_server
	target=$!
	wait_until test -s port
}

record_outside_client() {
	start_server
	start_recorder record --pt=off --no-decode -p "$target" 2>log
	# The recorder gets no chance to look at the client while that lives.
	kill -STOP "$recorder"
	"$WORKLOADS/wakers" client "$(<port)" "$target"
	kill -CONT "$recorder"
	wait "$recorder"
}

assert_outside_stack() {
	assert_waker_stacks 'write < send_reply < run_client < main < .* < __libc_start_main < _start'
}

# The hog's pid is in the file "hog".
record_beside_hog() {
	spawn taskset 1 "$WORKLOADS/wakers" compute 1000000
	echo $! >hog
	"$IPTBPF" record --pt=off --no-decode -- taskset 1 "$WORKLOADS/wakers" compute 60 2>log
	kill "$(<hog)"
}

# span_sums KIND [REGEX]: "TID MICROSECONDS" for the matching records of each thread, largest first.
span_sums() {
	records_of iptbpf.data "$1" | grep -E "${2:-.}" | awk '{
		end = $1; sub(/\./, "", end); begin = $0; sub(/.*begin_ns=/, "", begin)
		sum[$4] += end - begin } END { for (tid in sum) printf "%s %.0f\n", tid, sum[tid] / 1000 }' |
		sort -k2,2nr
}

# The scheduler is fair, so each of the hog's threads ran about as long as one of the target's.
assert_hog_is_occupant() {
	local sums

	mapfile -t sums < <(span_sums occupant " pid=$(<hog) ")
	assert_equal "${#sums[@]}" 2 && assert_between "${sums[1]#* }" 10000 10000000 &&
		assert_contains "$(records_of iptbpf.data task | grep " tid=$(<hog) ")" 'comm="wakers"'
}
