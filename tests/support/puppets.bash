# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash disable=SC2034,SC2154 # Variables pass between here and the tests.
# For lab scenarios that drive tests/workloads/puppets.c: load ../support/puppets

# shellcheck source=tests/support/lab.bash
. "${BASH_SOURCE[0]%/*}/lab.bash"

exec_puppets() {
	exec "$@" "$WORKLOADS/puppets" <orders >answers
}

# start_puppets [WRAPPER...]: returns once they take orders. Sets $target.
start_puppets() {
	mkfifo orders answers
	spawn exec_puppets "$@"
	target=$!
	exec {orders}>orders {answers}<answers
	rm orders answers
	order pin 0
}

# order WORD...: returns once it is done. Sets $answer.
order() {
	echo "$*" >&"$orders"
	read -r answer <&"$answers"
}

# record_puppets OPTION...
record_puppets() {
	start_recorder record --no-decode -F 0 -p "$target" "$@"
}

# has_buffers COUNT: the recorder has mapped so many AUX areas.
has_buffers() {
	(($(grep perf_event "/proc/$recorder/maps" | grep -vc 's 00000000 ') == $1))
}

# assert_fib RECORDING CALLS [OPTION...]: so many calls of fib, and no decode error.
assert_fib() {
	assert_equal "$(calls_of "$1" fib "${@:3}") calls, $(summary_of "$1" errors) errors" \
		"$2 calls, 0 errors"
}
