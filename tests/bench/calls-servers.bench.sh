#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# What --calls auto costs Debian's redis and PostgreSQL, beyond the trigger. Two servers share one CPU
# and do the same work, so that noise hits both: one has only the trigger. Then they change places.
# shellcheck disable=SC2016 # awk expands its own variables.
set -euo pipefail
# shellcheck source=tests/bench/figures.bash
source "${0%/*}/figures.bash"
# shellcheck source=tests/support/servers.bash
source "${0%/*}/../support/servers.bash"
# shellcheck source=tests/support/calls.bash
source "${0%/*}/../support/calls.bash"

if ((EUID != 0 || $(nproc) < 2)) || ! type -P apt-get >/dev/null; then
	echo "The rows of --calls auto need root, two CPUs and apt-get." >&2
	exit 0
fi
unset SUDO_UID SUDO_GID
export LC_ALL=C PGHOST=127.0.0.1 PGUSER=postgres
servers=() ports=()
mkfifo ready
trap 'stop_servers; teardown_file' EXIT
unpack_packages redis-tools postgresql-15 postgresql-client-15 >&2
mv "$UNPACKED/usr/bin/redis-check-rdb" "$UNPACKED/usr/bin/redis-server"
PATH=$UNPACKED/usr/bin:$UNPACKED/usr/lib/postgresql/15/bin:$PATH

stop_servers() {
	((${#servers[@]} == 0)) || kill -INT "${servers[@]}" 2>/dev/null || true
	wait
	servers=() ports=()
}

# start KIND: starts a server on CPU 0.
start() {
	home=$(mktemp -d "$UNPACKED/home.XXXXXX")
	chown 65534 "$home"
	choose_port
	ports+=("$port")
	"start_$1"
}

start_redis() {
	exec_as_nobody taskset -c 0 redis-server --bind 127.0.0.1 --port "$port" --save '' --enable-debug-command local &
	servers+=($!)
	until is_listening; do sleep 0.1; done
	redis-cli -p "$port" debug populate 30000 >/dev/null
	redis-cli -p "$port" eval 'for i = 1, 20000 do redis.call("rpush", "list", i * 7919 % 20011) end' 0 >/dev/null
}

# load_KIND PORT: many fast requests, and a slow one now and then.
load_redis() {
	for _ in {1..12}; do
		taskset -c 1 redis-benchmark -p "$1" -c 8 -r 10000 -n 3000 -t set,get,incr,hset
		taskset -c 1 redis-cli -p "$1" eval 'return #redis.call("sort", "list") + #redis.call("keys", "*")' 0
	done
}

start_postgresql() {
	(exec_as_nobody initdb --no-sync --auth=trust --username=postgres data)
	exec_as_nobody taskset -c 0 postgres -D data -h 127.0.0.1 -p "$port" -k '' -c fsync=off -c jit=off -c autovacuum=off &
	servers+=($!)
	until pg_isready -q -p "$port"; do sleep 0.1; done
	pgbench -p "$port" --quiet --initialize &>/dev/null
}

load_postgresql() {
	taskset -c 1 pgbench -p "$1" --client=2 --transactions=2000 --random-seed=1 --no-vacuum --builtin=simple-update@300 \
		--file=<(echo 'select count(distinct abalance + aid) from pgbench_accounts')@1
	while pgrep -P "$2" -f 127.0.0.1 >/dev/null; do sleep 0.05; done
}

# cpu_ms_of SERVER: with its children, of which the ended ones count in clock ticks.
cpu_ms_of() {
	local pid

	{
		for pid in "$1" $(pgrep -P "$1"); do
			cat "/proc/$pid/schedstat" 2>/dev/null || true
		done
		sed 's/.*) //' "/proc/$1/stat" | awk -v hz="$(getconf CLK_TCK)" '{ printf "%.0f\n", ($14 + $15) * 1e9 / hz }'
	} | awk '{ sum += $1 } END { printf "%.0f\n", sum / 1e6 }'
}

# record SIDE TRIGGER OPTION...
record() {
	taskset -c 1 "$IPTBPF" record --pt=off --no-decode --name "bench-$$-$1" --ready-fd 9 -o "side-$1" \
		-p "${servers[$1]}" --with-children --trigger "$2" --slower-than 15ms --snapshots 1000 "${@:3}" 9>ready 2>"log-$1" &
	recorders+=($!)
	read -r <ready || { cat "log-$1" >&2 && false; }
}

# compare KIND TRIGGER SIDE: prints the ratio of CPU times, if that side has --calls auto.
compare() {
	local side recorders=() loads=() used=()

	rm -rf side-*
	record $((1 - $3)) "$2"
	record "$3" "$2" --calls auto
	for side in 0 1; do
		used[side]=$(cpu_ms_of "${servers[side]}")
		"load_$1" "${ports[side]}" "${servers[side]}" &>"load-$side" &
		loads+=($!)
	done
	wait "${loads[0]}"
	wait "${loads[1]}"
	for side in 0 1; do
		used[side]=$(($(cpu_ms_of "${servers[side]}") - used[side]))
	done
	kill -TERM "${recorders[@]}"
	wait "${recorders[@]}"
	calculate '%f\n' "${used[$3]} / ${used[1 - $3]}"
}

# late_depth SESSION: of its last few snapshots, by when the functions that are too hot have gone.
late_depth() {
	local snapshot

	printf '%s\n' "$1"/snapshot-* | sort -V | tail -3 | while read -r snapshot; do
		depth_of "$snapshot"
	done | sort -n | tail -1
}

# measure KIND LABEL TRIGGER
measure() {
	local ratios

	start "$1"
	start "$1"
	compare "$1" "$3" 0 >ratios
	compare "$1" "$3" 1 >>ratios
	ratios=$(paste -sd '*' ratios)
	stop_servers
	row "$2's CPU time with \`--calls auto\`" "\`--trigger $3\` alone" \
		"$(calculate %+.1f "100 * (sqrt($ratios) - 1)")%; a tree of $(late_depth side-1) levels"
}

[[ ${SERVERS:-redis} != *redis* ]] || measure redis redis processCommand
[[ ${SERVERS:-postgresql} != *postgresql* ]] || measure postgresql PostgreSQL PortalRun
