#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# How much recording slows a target, beside perf. The differences are small, so rivals take many
# short turns, and each round's difference counts.
set -euo pipefail
# shellcheck source=tests/bench/figures.bash
source "${0%/*}/figures.bash"

((EUID == 0)) || {
	echo "The recorder's rows need root." >&2
	exit 0
}
unset SUDO_UID SUDO_GID

# slowdown TITLE ROUNDS RIVALS WORKLOAD...: RIVALS are perf's options, separated by commas. The
# workload prints the seconds that it took.
slowdown() {
	local title=$1 rounds=$2 rivals options plain ours theirs

	IFS=, read -ra rivals <<<"$3"
	shift 3
	rm -f slow.* less.*
	for ((round = 0; round < rounds; round++)); do
		plain=$("$@")
		ours=$("$IPTBPF" record -q --pt=off --no-decode -- "$@")
		calculate '%f\n' "100 * ($ours / $plain - 1)" >>slow.ours
		for rival in "${rivals[@]}"; do
			read -ra options <<<"$rival"
			theirs=$(perf record -q --no-bpf-event -B -N -o perf.data -F 999 "${options[@]}" -- "$@")
			calculate '%f\n' "100 * ($theirs / $plain - 1)" >>"slow.$rival"
			calculate '%f\n' "100 * ($theirs - $ours) / $plain" >>"less.$rival"
		done
	done
	for rival in "${rivals[@]}"; do
		row "Slowdown of $title" "\`perf record $rival\`" "$(calculate \
			'%.2f%%, against %.2f%%; less by %.2f to %.2f points' \
			"$(median slow.ours), $(median "slow.$rival"), $(median_bounds "less.$rival")")"
	done
}

slowdown "a CPU-bound target at 999 Hz" "${ROUNDS:-81}" "-g --switch-events,--call-graph dwarf" "$BENCH/stolen"
slowdown "a pipe ping-pong" "${ROUNDS:-27}" "-g --switch-events" "$WORKLOADS/ping-pong" 50000
