#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# The decoder's speed on an interpreter, the distribution's perl: whole, filtered and interrupted.
# FLOW=/PATH takes the control flow of another recording instead.
set -euo pipefail
# shellcheck source=tests/bench/decoder.bash
source "${0%/*}/decoder.bash"

if [[ ${FLOW:-} ]]; then
	flow=input
	ln -s "$FLOW" input
else
	flow=perl
	step_perl 150
fi
for words in plain timed plain,filter timed,filter timed,interrupts; do
	compare_with_libipt "$flow" "$words" 16
done
