# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# For the bats files of tests/arm64. The guest records, and the host's x86-64 build checks.

# shellcheck source=tests/support/lab.bash
. "${BASH_SOURCE[0]%/*}/lab.bash"
# shellcheck source=tests/support/folded.bash
. "${BASH_SOURCE[0]%/*}/folded.bash"

# shellcheck disable=SC2034
START_UP='_start;__libc_start_main;libc'

# Each recorder writes its messages to the file "log", which bats shows if the test fails.
teardown() {
	common_teardown
	[[ ! -e log ]] || cat log
}

# in_lab_once FUNCTION...: as in_lab, but the tests of a file share one run of it, and its folder. A
# recorder takes seconds to start under emulation.
in_lab_once() {
	mkdir -p "$BATS_FILE_TMPDIR/$1"
	cd "$BATS_FILE_TMPDIR/$1" || return
	[[ -e .recorded ]] || { in_lab "$@" && touch .recorded; }
}
