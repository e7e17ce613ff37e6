#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# shellcheck disable=SC2154 # bats sets $stderr.
# Names and lines from jitdumps, with a small compiler of our own.

load ../support/helpers
load ../support/jit

SPIN=spin=3000000

setup() {
	common_setup
	require_root
	export HOME=$PWD
}

record() {
	"$IPTBPF" record -q --pt=off --no-decode "$@"
}

# start_held OPTION...: records the compiler up to its SIGSTOP.
start_held() {
	start_target "$WORKLOADS/jit" $SPIN hold
	start_recorder record -q --pt=off --no-decode "$@" -p "$target"
	release_target
	wait_until has_state "$target" T
}

@test "code that is replaced and moved has the name of its time, and lines" {
	record -- "$WORKLOADS/jit" $SPIN
	rm jit-*.dump
	assert_jit_names iptbpf.data
	run -0 "$IPTBPF" report --by=line --limit=3
	assert_equal "$(grep -oE '[a-z]+\.toy:[0-9]+ +[a-z]+' <<<"$output" | sort | xargs)" \
		"first.toy:2 first second.toy:2 second third.toy:2 third"
}

@test "so it has with times of the TSC, with mprotect, and in a child" {
	record -- "$WORKLOADS/jit" $SPIN tsc protect fork
	assert_jit_names iptbpf.data
}

@test "stepping takes its names from the dump" {
	"$IPTBPF" record -q --pt=step --no-decode --function main -- "$WORKLOADS/jit" again=4
	assert_jit_counts iptbpf.data 6
}

@test "snapshots share one copy of the dump, and have the names of their time, also once packed" {
	start_held --name "jit-$$" --circular
	"$IPTBPF" ctl --name "jit-$$" dump
	kill -CONT "$target"
	wait "$recorder"
	cmp "jit-$target.dump" "iptbpf.data/snapshot-1/images/jit-$target.dump"
	[[ iptbpf.data/snapshot-1/images/jit-$target.dump -ef iptbpf.data/images/jit-$target.dump ]]
	rm jit-*.dump
	assert_equal "$(jit_pairs iptbpf.data/snapshot-1)" "phase_first;first phase_second;second"
	assert_contains "$(jit_pairs iptbpf.data)" "phase_moved;second"
	"$IPTBPF" pack -q -o packed.tar.gz
	rm -r iptbpf.data
	assert_equal "$(jit_pairs packed.tar.gz/snapshot-1)" "phase_first;first phase_second;second"
	assert_contains "$(jit_pairs packed.tar.gz)" "phase_third;third"
}

@test "a dump that was begun anew leaves an earlier snapshot its own" {
	start_held --name "jit-$$" --circular
	"$IPTBPF" ctl --name "jit-$$" dump
	cp "jit-$target.dump" earlier
	# The header has another time.
	printf 12345678 | dd of="jit-$target.dump" bs=1 seek=24 conv=notrunc status=none
	kill -CONT "$target"
	wait "$recorder"
	cmp earlier "iptbpf.data/snapshot-1/images/jit-$target.dump"
	cmp "jit-$target.dump" "iptbpf.data/images/jit-$target.dump"
}

@test "the recorder copies the file that is mapped, and not what has taken its name" {
	echo "a secret" >secret
	start_target "$WORKLOADS/jit" $SPIN
	ln -sf "$PWD/secret" "jit-$target.dump"
	start_recorder record -q --pt=off --no-decode -p "$target"
	release_target
	wait "$recorder"
	assert_jit_names iptbpf.data
	run -1 grep -r "a secret" iptbpf.data
}

contained() {
	# shellcheck disable=SC2016
	exec unshare -m -p -f sh -c 'mount -t tmpfs none inside && cd inside && exec "$@"' sh \
		"$WORKLOADS/jit" $SPIN
}

@test "a container's dump has another pid, and is gone with the container" {
	unshare -m -p -f true || skip "needs CAP_SYS_ADMIN"
	mkdir inside
	start_target contained
	start_recorder record -q --pt=off --no-decode -p "$(pgrep -P "$target")"
	release_target
	wait "$recorder"
	assert_contains "$(records_of iptbpf.data mapping)" /inside/jit-1.dump
	assert_jit_names iptbpf.data
}

@test "two runs are compared, though their dumps have other names" {
	record -o before -- "$WORKLOADS/jit" $SPIN
	record -o after -- "$WORKLOADS/jit" $SPIN
	assert_equal "$("$IPTBPF" diff --format=json --limit=0 before after |
		jq '[.functions[] | select(.name == "third")] | length')" 1
}

@test "a lost dump is named, and its code is one function" {
	record -- "$WORKLOADS/jit" $SPIN
	rm iptbpf.data/images/jit-*.dump
	run -0 --separate-stderr jit_pairs iptbpf.data
	assert_contains "$output" "phase_first;[JIT code] phase_moved;[JIT code]"
	assert_contains "$stderr" "found no copy of $PWD/jit-"
	assert_jit_names iptbpf.data --symfs .
}

perf_record() {
	perf record -q -N --no-bpf-event -e cpu-clock:u -F 2000 -g "$@"
}

@test "perf.data needs no perf inject, and a dump that its user may trust" {
	perf_record -k mono -- "$WORKLOADS/jit" $SPIN protect
	assert_jit_names perf.data
	chown 65534 jit-*.dump
	run -0 --separate-stderr jit_pairs perf.data
	assert_contains "$output" "phase_first;[JIT code]"
	assert_contains "$stderr" "since it belongs to another user (uid 65534)"
}

@test "on perf's own clock, code in reused memory gets no name" {
	perf_record -- "$WORKLOADS/jit" $SPIN
	run -0 --separate-stderr jit_pairs perf.data
	assert_equal "$output" \
		"phase_first;[JIT code] phase_moved;[JIT code] phase_second;[JIT code] phase_third;[JIT code]"
	assert_contains "$stderr" "record with perf record -k mono"
}
