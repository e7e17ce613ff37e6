# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# Checks on a recording's folded stacks.

# read_stacks OPTION...: into the file "folded". Each library's nameless code has one name.
read_stacks() {
	"$IPTBPF" report --format=folded "$@" |
		sed -E 's/libc\.so[^; ]*/libc/g; s/\.abi0//g' >folded
}

weight_of() {
	stack=$1 awk '$0 ~ ENVIRON["stack"] { sum += $NF } END { printf "%.0f\n", sum }' folded
}

# assert_stacks PART WHOLE: there are stacks that match PART, and 97% of them match WHOLE.
assert_stacks() {
	local all

	all=$(weight_of "$1")
	assert_between "$all" 10 $((1 << 60)) || return
	assert_between "$(weight_of "$2")" $((all * 97 / 100)) "$all" || fail "$(grep -E "$1" folded)"
}
