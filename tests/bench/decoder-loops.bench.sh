#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# The decoder's speed on tight loops, whose trace is nearly all TNT packets.
set -euo pipefail
# shellcheck source=tests/bench/decoder.bash
source "${0%/*}/decoder.bash"

step loops "$BENCH/tight-loops" "$(command -v perl)"
for words in plain timed plain,interrupts; do
	compare_with_libipt loops "$words" 24
done
