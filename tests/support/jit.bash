# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# For tests of the workload `jit`: load ../support/jit

# jit_pairs RECORDING [OPTION...]: each phase with each function that samples found it calling.
jit_pairs() {
	"$IPTBPF" report --format=folded "$@" | grep -oE 'phase_[a-z]+;[^; ]+( code\])?' |
		grep -v ';callee' | LC_ALL=C sort -u | paste -sd ' '
	return "${PIPESTATUS[0]}"
}

# assert_jit_names RECORDING [OPTION...]: every sample has the name that its code had at the time.
assert_jit_names() {
	assert_equal "$(jit_pairs "$@")" \
		"phase_first;first phase_moved;second phase_second;second phase_third;third"
}

# assert_jit_counts RECORDING [CALLS]: the trace is exact, where the options add CALLS of callee().
assert_jit_counts() {
	assert_intact "$1" || return
	assert_equal "$("$IPTBPF" report --format=json --limit=0 "$1" | jq -c '[.functions[] |
		select(.name | test("^(first|second|third|callee)$")) | {(.name): .calls}] | add |
		[.first, .second, .third, .callee]')" "[10,50,40,$((10 * 3 + 50 * 5 + 40 + ${2:-0}))]"
}
