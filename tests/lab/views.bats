#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# shellcheck disable=SC2154 # bats sets $stderr.

load ../support/lab

# Every instruction address that LLDB decodes from a bundle, thread after thread.
lldb_addresses() {
	local commands=() process threads

	for ((process = 0; process < $(jq '.processes | length' "$1"); process++)); do
		commands+=(-o "target select $process")
		threads=$(jq ".processes[$process].threads | length" "$1")
		for ((thread = 1; thread <= threads; thread++)); do
			commands+=(-o "thread trace dump instructions $thread --raw --forwards --all")
		done
	done
	lldb-22 --batch -o "trace load $1" "${commands[@]}" | sed -n 's/^ *[0-9]*: 0x0*//p'
}

# assert_lldb_agrees RECORDING OPTION...
assert_lldb_agrees() {
	rm -rf bundle
	"$IPTBPF" decode --format=lldb -o bundle "$@"
	"$IPTBPF" decode --format=insns "$@" >listing
	for tid in $(jq '.processes[].threads[].tid' bundle/trace.json); do
		awk -v tid="$tid" '!/^#/ && $3 == tid { print $4 }' listing
	done >ours
	assert_equal "$(wc -l <ours)" "$(grep -vc '^#' listing)"
	lldb_addresses bundle/trace.json | cmp ours
}

record_both() {
	"$IPTBPF" record --no-decode -o threads -- "$WORKLOADS/counts-static" threads 10
	"$IPTBPF" record --no-decode -o signals -- "$WORKLOADS/counts" signals 5
}

# bats test_tags=only:newest
@test "LLDB decodes an exported bundle to the same instructions" {
	command -v lldb-22 >/dev/null || [[ ${CI:-} ]] || skip "needs lldb-22"
	in_lab record_both
	assert_lldb_agrees threads
	assert_equal "$(wc -l <ours)" "$(summary_of threads instructions)"
	assert_equal "$(summary_of bundle/trace.json instructions)" "$(summary_of threads instructions)"
	assert_lldb_agrees threads --function=fib
	assert_lldb_agrees signals
	assert_refused 1 "remove it" "$IPTBPF" decode -q --format=lldb -o bundle threads
	assert_contains "$("$IPTBPF" decode --format=insns --function=fib threads | sed -n 2p)" \
		"counts.c:$(grep -n '^static int fib' "$ROOT/tests/workloads/counts.c" | awk -F: '{ print $1 + 1 }')"
}
