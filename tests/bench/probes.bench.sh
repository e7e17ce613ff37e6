#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# What a trigger's probes cost, beside the cheapest uprobe hit and bpftrace, and on Debian's redis.
# Rivals take turns, and each figure is a median.
set -euo pipefail
# shellcheck source=tests/bench/figures.bash
source "${0%/*}/figures.bash"
# shellcheck source=tests/support/servers.bash
source "${0%/*}/../support/servers.bash"

ROUNDS=${ROUNDS:-3}
CALLS=200000
((EUID == 0)) || {
	echo "The probes' rows need root." >&2
	exit 0
}
unset SUDO_UID SUDO_GID
record=("$IPTBPF" record -q --pt=off --no-decode -F 0 --slower-than 1h)
trap 'kill ${server:-} 2>/dev/null || true; teardown_file' EXIT

# under_bpftrace PROGRAM FUNCTION SCRIPT: nanoseconds a call. In SCRIPT, PLACE names the function.
under_bpftrace() {
	bpftrace -q -e "${3//PLACE/$1:$2}" -c "$1 $2 $((CALLS / 5))" 2>>log | grep '^[0-9]'
}

call_costs() {
	local -A programs=([plain]=$WORKLOADS/probe-shapes [ibt]=$WORKLOADS/probe-shapes-ibt)
	local name
	# shellcheck disable=SC2016 # bpftrace's variables
	local pair='uprobe:PLACE { @begin[tid] = nsecs }
		uretprobe:PLACE /@begin[tid]/ { @ns = hist(nsecs - @begin[tid]); delete(@begin[tid]) }'

	for ((round = 0; round < ROUNDS; round++)); do
		under_bpftrace "${programs[plain]}" ordinary 'uprobe:PLACE { }' >>cheapest
		for name in plain ibt; do
			under_bpftrace "${programs[$name]}" ordinary "$pair" >>"$name.bpftrace"
			"${record[@]}" --trigger ordinary -- "${programs[$name]}" ordinary $CALLS >>"$name.direct"
			"${record[@]}" --trigger pointed_to -- "${programs[$name]}" pointed_to $CALLS >>"$name.pointer"
		done 2>>log
	done
	cost_row "A timed call of an ordinary function" plain.direct plain.bpftrace
	cost_row "The same with \`endbr64\`" ibt.direct ibt.bpftrace
	cost_row "The same through a pointer" plain.pointer plain.bpftrace
	cost_row "The same with both" ibt.pointer ibt.bpftrace
}

cost_row() {
	row "$1" "an empty program on a \`push\`; bpftrace's uprobe and uretprobe" \
		"$(calculate '%.1f us: %.1f hits; bpftrace %.1f us' \
			"$(median "$2") / 1000, $(median "$2") / $(median cheapest), $(median "$3") / 1000")"
}

commands_a_second() {
	"$UNPACKED/usr/bin/redis-benchmark" -s socket -t get -P 16 -n 400000 --csv |
		awk -F '"' '$2 == "GET" { print $4 }'
}

# redis_with FILE
redis_with() {
	rm -f ready
	mkfifo ready
	"${record[@]}" --ready-fd 9 -p "$server" --trigger processCommand 9>ready 2>>log &
	recorder=$!
	read -r <ready
	commands_a_second >>"$1"
	kill "$recorder"
	wait "$recorder"
}

redis_cost() {
	unpack_packages redis-tools
	[[ ${UNPACKED:-} ]] || return 0
	mv "$UNPACKED/usr/bin/redis-check-rdb" "$UNPACKED/usr/bin/redis-server"
	"$UNPACKED/usr/bin/redis-server" --port 0 --unixsocket socket --save '' >>log &
	server=$!
	until [[ -e socket ]]; do sleep 0.05; done
	for ((round = 0; round < ROUNDS; round++)); do
		commands_a_second >>redis.alone
		redis_with redis.probed
	done
	row "Pipelined redis with a trigger on \`processCommand\`" "redis alone" \
		"$(calculate '%.0f against %.0f commands a second, %.1f us more each' \
			"$(median redis.probed), $(median redis.alone), 1e6 / $(median redis.probed) - 1e6 / $(median redis.alone)")"
}

call_costs
redis_cost
