#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# How the report's CPU time and memory grow with ten times the functions in a jitdump.
set -euo pipefail
count=20000

# least RECORDING: the least CPU time and peak of memory of three reports.
least() {
	for _ in 1 2 3; do "$BENCH/measure" "$IPTBPF" report -q -j1 "$1"; done |
		awk 'NR == 1 || $2 < time { time = $2 } NR == 1 || $3 < peak { peak = $3 } END { print time, peak }'
}

# row OPTION WORDS
row() {
	"$IPTBPF" record -q --pt=off --no-decode -o small -- "$WORKLOADS/jit" buffered "$1=$count"
	"$IPTBPF" record -q --pt=off --no-decode -o large -- "$WORKLOADS/jit" buffered "$1=$((10 * count))"
	# A decoder without the dump would be fast for that reason.
	cmp large/images/jit-*.dump "$(basename large/images/jit-*.dump)"
	echo "$(least small) $(least large)" | awk -v count=$count -v words="$2" '{
		printf "| Decoding %d %s | %d | %.1f times the time (%.2f s), %.1f times the memory |\n",
			10 * count, words, count, $3 / $1, $3, $4 / $2 }'
	rm -r small large jit-*.dump
}

row many "JIT functions, each at an address of its own"
row again "JIT functions, each in place of the last"
