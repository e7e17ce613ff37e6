#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# Whether --overhead holds on Debian's redis, and how near its estimates come to the true counts. Three
# servers share a CPU and serve a lap at once, so that noise hits all alike: one with the limited probes,
# one whose trigger is never called, and one without a recorder. They take turns at these roles. A lap
# has its own recorders and lasts for several bursts, so it includes the first, which is granted.
set -euo pipefail
# shellcheck source=tests/bench/figures.bash
source "${0%/*}/figures.bash"
# shellcheck source=tests/support/servers.bash
source "${0%/*}/../support/servers.bash"

ROUNDS=${ROUNDS:-9}
COMMANDS=1500000
CALLS=60000
if ((EUID != 0 || $(nproc) < 2)) || ! type -P apt-get >/dev/null; then
	echo "The rows of --overhead need root, two CPUs and apt-get." >&2
	exit 0
fi
unset SUDO_UID SUDO_GID
export LC_ALL=C
record=("$IPTBPF" record -q --pt=off --no-decode -F 0)
servers=()
trap 'kill "${servers[@]}" 2>/dev/null || true; teardown_file' EXIT

# with_bounds FILE
with_bounds() {
	echo "$(median "$1") ($(median_bounds "$1"))"
}

# share_found TRUE_COUNT: the counted and the estimated calls of the recording, as a part of that.
share_found() {
	calculate '%.2f\n' "$("$IPTBPF" report --format=json | jq '
		if .latency then .latency.calls + .latency.estimated_unprobed_calls
		else .functions[0].calls + .untimed_functions[0].estimated_unprobed_calls end') / $1"
}

# lap SERVER: leaves its CPU time in a file.
lap() {
	local before_ns after_ns

	read -r before_ns _ <"/proc/${servers[$1]}/schedstat"
	taskset -c 1 "$UNPACKED/usr/bin/redis-benchmark" -s "socket-$1" -t get -P 16 -n $COMMANDS >/dev/null
	read -r after_ns _ <"/proc/${servers[$1]}/schedstat"
	echo $((after_ns - before_ns)) >"used-$1"
}

# attach SERVER FUNCTION OPTION...
attach() {
	"${record[@]}" --name "bench-$$-$1" --ready-fd 9 -p "${servers[$1]}" --slower-than 1h --trigger "${@:2}" \
		9>"ready-$1" 2>>log &
	recorders+=($!)
	read -r <"ready-$1"
}

unpack_packages redis-tools >&2
mv "$UNPACKED/usr/bin/redis-check-rdb" "$UNPACKED/usr/bin/redis-server"
for side in 0 1 2; do
	taskset -c 0 "$UNPACKED/usr/bin/redis-server" --port 0 --unixsocket socket-$side --save '' >>log &
	servers+=($!)
	mkfifo ready-$side
	until [[ -e socket-$side ]]; do sleep 0.05; done
done
for ((round = 0; round < ROUNDS; round++)); do
	limited=$((round % 3)) idle=$(((round + 1) % 3)) alone=$(((round + 2) % 3)) recorders=() laps=()
	attach $limited processCommand --overhead 5
	attach $idle debugCommand -o idle
	for side in 0 1 2; do
		lap $side &
		laps+=($!)
	done
	wait "${laps[@]}"
	kill "${recorders[@]}"
	wait "${recorders[@]}"
	share_found $COMMANDS >>redis.found
	calculate '%+.1f%%\n' "100 * ($(<used-$limited) / $(<used-$idle) - 1)" >>over-idle
	calculate '%+.1f%%\n' "100 * ($(<used-$limited) / $(<used-$alone) - 1)" >>over-alone
done
row "CPU time of pipelined redis, with a trigger on \`processCommand\` and \`--overhead 5\`" \
	"a trigger that is never called; no recorder" "$(with_bounds over-idle); $(with_bounds over-alone)"
row "Its counted and estimated calls, which are marked as low" "the commands sent" "$(with_bounds redis.found)"

for _ in 1 2 3; do
	"${record[@]}" --trigger working --slower-than 1h --overhead 2 -- "$WORKLOADS/probe-shapes" working $CALLS >>log 2>&1
	share_found $CALLS >>trigger.found
	"${record[@]}" --calls working --overhead 2 -- "$WORKLOADS/probe-shapes" working $CALLS >>log 2>&1
	share_found $CALLS >>calls.found
done
row "The same for a function of 10 us at \`--overhead 2\`: a trigger; \`--calls\`" "the program's own count" \
	"$(with_bounds trigger.found); $(with_bounds calls.found)"
