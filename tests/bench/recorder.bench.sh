#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# What recording costs, beside perf. Rivals take turns, and each figure is a median.
set -euo pipefail
# shellcheck source=tests/bench/figures.bash
source "${0%/*}/figures.bash"

ROUNDS=${ROUNDS:-9}
((EUID == 0)) || {
	echo "The recorder's rows need root." >&2
	exit 0
}
unset SUDO_UID SUDO_GID
record=("$IPTBPF" record -q --pt=off --no-decode)

seconds_of() {
	local begin=$EPOCHREALTIME

	"$@" >/dev/null 2>&1
	calculate '%f\n' "$EPOCHREALTIME - $begin"
}

start_up() {
	for ((round = 0; round < ROUNDS; round++)); do
		seconds_of "${record[@]}" -- true >>start.ours
		seconds_of perf record -g true >>start.perf
	done
	row "\`record --no-decode -- true\`" "\`perf record -g true\`" \
		"$(calculate '%.1f times (%.0f ms)' "$(median start.perf) / $(median start.ours), 1000 * $(median start.ours)")"
}

# with_recorder OPTION...: starts one, and returns once it is tracing.
with_recorder() {
	rm -f ready
	mkfifo ready
	"${record[@]}" --ready-fd 9 "$@" 9>ready &
	recorder=$!
	read -r <ready
}

cpu_ns_of() {
	awk '{ sum += $1 } END { printf "%.0f\n", sum }' /proc/"$1"/task/*/schedstat
}

own_cost() {
	local target before after resident ring

	"$BENCH/spin" 1000000 >/dev/null &
	target=$!
	with_recorder -p $target
	sleep 1
	before=$(cpu_ns_of $recorder)
	sleep 10
	after=$(cpu_ns_of $recorder)
	kill -USR2 $recorder # reads the kernel's symbols, as the end of any recording does
	sleep 1
	resident=$(awk '$1 == "VmHWM:" { print $2 }' /proc/$recorder/status)
	ring=$(awk '/^[0-9a-f]+-/ { is_ring = /anon_inode/ } is_ring && $1 == "Rss:" { sum += $2 }
		END { print sum }' /proc/$recorder/smaps)
	kill $target
	wait $recorder
	row "The recorder's CPU, with one busy thread at 999 Hz" "a core" \
		"$(calculate '%.2f%%' "($after - $before) / 1e8")"
	row "Its peak memory, beside its rings" "" \
		"$(calculate '%.1f MB' "($resident - $ring) * 1024 / 1e6")"
}

switch_storm() {
	local seconds

	seconds=$("${record[@]}" -- "$WORKLOADS/ping-pong" 520000 52000)
	"$IPTBPF" decode --format=sideband iptbpf.data | awk -v seconds="$seconds" '
		$2 == "switch" { switches++ }
		$2 == "loss" { sub(/.*count=/, ""); lost += $1 }
		END { printf "| %.0f context switches a second for %.0f s | | %d lost |\n",
			switches / seconds, seconds, lost }'
}

# Nearly all of these waits take 10 us, and so are only sampled.
wait_accuracy() {
	for ((round = 0; round < ROUNDS; round++)); do
		"${record[@]}" -- "$WORKLOADS/waiter" jobs 3000 >truth
		"$IPTBPF" report --format=json | jq -r '.functions[] | "\(.name) \(.blocked_ns + .runnable_ns)"' |
			awk 'NR == FNR { truth[$1] = $2; next }
				$1 in truth { error = 100 * ($2 / truth[$1] - 1); print (error < 0 ? -error : error) }' truth - |
			sort -g | tail -1 >>errors
		"$IPTBPF" decode --format=sideband iptbpf.data | awk '$2 == "switch" { last = $1; if (!count++) first = $1 }
			END { print count / (last - first) }' >>rates
	done
	row "Worst error in three functions' waiting, at $(calculate %.0f "$(median rates)") switches a second" \
		"the workload's own clock" "$(calculate '%.1f%%; at worst %.1f%%' "$(median errors), $(sort -g errors | tail -1)")"
}

# whole_stacks COMMAND...
whole_stacks() {
	local samples whole bytes

	"${record[@]}" -- "$@" >/dev/null
	read -r samples whole < <("$IPTBPF" decode --format=summary iptbpf.data | jq -r '"\(.samples) \(.whole_stacks)"')
	bytes=$(stat -c %s iptbpf.data/trace.fxt)
	row "Whole stacks of \`${1##*/}\`, and all of trace.fxt for each sample" "" \
		"$(calculate '%.1f%%, %.0f bytes' "100 * $whole / $samples, $bytes / $samples")"
}

start_up
own_cost
switch_storm
wait_accuracy
seq 1000000 | shuf >lines
whole_stacks sort --parallel=1 lines
whole_stacks xz -1 -c lines
whole_stacks /usr/bin/python3 -c 'import json; [json.loads(json.dumps(list(range(999)))) for _ in range(8000)]'
