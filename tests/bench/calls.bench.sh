#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# --calls: attaching and detaching 1,000 functions, and its times against the program's own clock.
# shellcheck disable=SC2016 # awk expands its own variables.
set -euo pipefail
# shellcheck source=tests/bench/figures.bash
source "${0%/*}/figures.bash"

((EUID == 0)) || {
	echo "The rows of --calls need root." >&2
	exit 0
}
unset SUDO_UID SUDO_GID
export LC_ALL=C
mkfifo gate ready

now_us() {
	echo "${EPOCHREALTIME/./}"
}

# time_session NAME OPTION...: adds the milliseconds until the recorder is ready to NAME.begin, and
# those from Ctrl-C until it has exited to NAME.end.
time_session() {
	local target recorder start_us

	GATE=gate "$WORKLOADS/many-functions" &
	target=$!
	exec {gate}>gate
	start_us=$(now_us)
	"$IPTBPF" record --pt=off --no-decode --name "bench-$$" --ready-fd 9 -p $target "${@:2}" 9>ready 2>log &
	recorder=$!
	read -r <ready || { cat log >&2 && false; }
	echo $((($(now_us) - start_us) / 1000)) >>"$1.begin"
	start_us=$(now_us)
	kill -TERM $recorder
	wait $recorder
	echo $((($(now_us) - start_us) / 1000)) >>"$1.end"
	echo >&$gate
	exec {gate}>&-
	wait $target
}

for _ in 1 2 3 4 5; do
	time_session plain
	time_session calls --calls 'some_*'
done
row "A recorder's whole start, with \`--calls\` on 1,000 functions" "the same without \`--calls\`" \
	"$(median calls.begin) ms, against $(median plain.begin) ms"
row "Its whole end, with their detaching" "the same" "$(median calls.end) ms, against $(median plain.end) ms"

"$IPTBPF" record --no-decode --calls t_spin -- "$WORKLOADS/call-trees" clock 300 2>log | grep -v 'done' >own
"$IPTBPF" decode --format=sideband | awk '/ timed_call / {
	match($0, /begin_ns=[0-9]+/)
	printf "%.0f\n", $1 * 1e9 - substr($0, RSTART + 9, RLENGTH - 9) }' >timed
paste own timed | awk '{ print $2 - $3 >("error." $1) }'
for ns in 10000 100000 1000000; do
	row "A timed call of $((ns / 1000)) us" "the caller's own clock" \
		"$(calculate %.1f "$(median "error.$ns") / 1000") us shorter; $(
			awk -v ns=$ns '{ within += $1 <= 5000 || $1 <= ns / 20 } END { printf "%.1f", 100 * within / NR }' "error.$ns"
		)% of the calls within 5% or 5 us"
done
