#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# What --calls auto costs Debian's redis and PostgreSQL, beyond the trigger. Two servers take turns at
# the same short lap of requests, so that noise hits both: one has only the trigger. Then they change
# places. CALLS='' leaves out --calls, which shows the error of the method.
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
RUN_SECONDS=${RUN_SECONDS:-8}
CALLS=${CALLS-auto}
servers=() ports=() workers=() requests=() recorders=()
mkfifo ready answers
exec {answers}<>answers
trap 'stop_servers; teardown_file' EXIT
unpack_packages redis-tools postgresql-15 postgresql-client-15 >&2
mv "$UNPACKED/usr/bin/redis-check-rdb" "$UNPACKED/usr/bin/redis-server"
PATH=$UNPACKED/usr/bin:$UNPACKED/usr/lib/postgresql/15/bin:$PATH
# The servers and their clients share one CPU, and the recorders have the other.
taskset -pc 0 $$ >/dev/null

stop_servers() {
	local fd

	for fd in "${requests[@]}"; do
		printf '\\q\n' >&"$fd"
	done
	kill -INT "${servers[@]}" "${recorders[@]}" 2>/dev/null || true
	wait
	servers=() ports=() workers=() requests=()
}

# start KIND: adds a server, and the process that will do its work.
start() {
	home=$(mktemp -d "$UNPACKED/home.XXXXXX")
	chown 65534 "$home"
	choose_port
	ports+=("$port")
	"start_$1"
}

start_redis() {
	exec_as_nobody redis-server --bind 127.0.0.1 --port "$port" --save '' --enable-debug-command local &
	servers+=($!) workers+=($!)
	until is_listening; do sleep 0.1; done
	redis-cli -p "$port" debug populate 30000 >/dev/null
	redis-cli -p "$port" eval 'for i = 1, 30000 do redis.call("rpush", "list", i * 7919 % 30011) end' 0 >/dev/null
}

# lap_KIND SIDE: many fast requests, and a slow one.
lap_redis() {
	redis-benchmark -p "${ports[$1]}" -c 8 -r 10000 -n 500 -t set,get,incr,hset
	redis-cli -p "${ports[$1]}" eval 'return #redis.call("sort", "list") + #redis.call("keys", "*")' 0
}

# The transactions are those of pgbench's simple-update. One psql sends all laps, so that they have one backend.
start_postgresql() {
	local fd backend

	(exec_as_nobody initdb --no-sync --auth=trust --username=postgres data)
	exec_as_nobody postgres -D data -h 127.0.0.1 -p "$port" -k '' -c fsync=off -c jit=off -c autovacuum=off &
	servers+=($!)
	until pg_isready -q -p "$port"; do sleep 0.1; done
	pgbench -p "$port" --quiet --initialize &>/dev/null
	awk 'BEGIN {
		for (i = 1; i <= 150; i++) {
			account = i * 7919 % 100000
			print "begin; update pgbench_accounts set abalance = abalance + 1 where aid = " account ";"
			print "select abalance from pgbench_accounts where aid = " account ";"
			print "insert into pgbench_history values (1, 1, " account ", 1, now()); end;"
		}
		print "select count(distinct abalance + aid) from pgbench_accounts;"
	}' >lap.sql
	mkfifo "requests-$port"
	psql -XAtq -p "$port" -v ON_ERROR_STOP=1 -o /dev/null <"requests-$port" >answers &
	exec {fd}>"requests-$port"
	printf '%s\n' 'select pg_backend_pid() as pid \gset' '\echo :pid' >&$fd
	read -r -t 20 -u "$answers" backend
	requests+=("$fd") workers+=("$backend")
}

lap_postgresql() {
	printf '%s\n' '\i lap.sql' '\echo done' >&"${requests[$1]}"
	read -r -t 20 -u "$answers"
}

# record SIDE TRIGGER OPTION...
record() {
	taskset -c 1 "$IPTBPF" record --pt=off --no-decode --name "bench-$$-$1" --ready-fd 9 -o "side-$1" \
		-p "${servers[$1]}" --with-children --trigger "$2" --slower-than 10ms --snapshots 1000 "${@:3}" 9>ready 2>"log-$1" &
	recorders+=($!)
	read -r <ready || { cat "log-$1" >&2 && false; }
}

# compare KIND TRIGGER SIDE: gives that side --calls. Prints a line for each pair of laps, with the CPU
# time of that side and of the other.
compare() {
	local side end lap=0 before_ns after_ns used_ns=()

	rm -rf side-*
	record $((1 - $3)) "$2"
	record "$3" "$2" ${CALLS:+--calls "$CALLS"} --verbose
	for ((end = SECONDS + RUN_SECONDS; SECONDS < end; lap++)); do
		for side in $((lap % 2)) $((1 - lap % 2)); do
			read -r before_ns _ <"/proc/${workers[side]}/schedstat"
			"lap_$1" "$side" >/dev/null
			read -r after_ns _ <"/proc/${workers[side]}/schedstat"
			used_ns[side]=$((after_ns - before_ns))
		done
		echo "${used_ns[$3]} ${used_ns[1 - $3]}"
	done
	kill -TERM "${recorders[@]}"
	wait "${recorders[@]}"
	recorders=()
	cp "log-$3" "$1-$3.log"
}

# late_depth SESSION: the median of its last five snapshots, by when the functions that are too hot have gone.
late_depth() {
	local snapshot

	printf '%s\n' "$1"/snapshot-* | sort -V | tail -5 | while read -r snapshot; do
		depth_of "$snapshot"
	done | median
}

# measure KIND LABEL TRIGGER
measure() {
	local side ratio=1 depths=()

	start "$1"
	start "$1"
	for side in 0 1; do
		"lap_$1" $side >/dev/null
	done
	for side in 0 1; do
		compare "$1" "$3" $side >"$1-$side.laps"
		ratio+=$(awk '{ with += $1; without += $2 } END { print " * " with / without }' "$1-$side.laps")
		[[ ! $CALLS ]] || depths+=("$(late_depth side-$side)")
	done
	stop_servers
	awk '{ printf "%+.1f%%\n", 100 * ($1 / $2 - 1) }' "$1"-?.laps >changes
	row "$2's CPU time with \`--calls auto\`" "\`--trigger $3\` alone" \
		"$(calculate %+.1f "100 * (sqrt($ratio) - 1)")% in all; $(median changes) in the median lap ($(median_bounds changes)); trees of ${depths[0]:-0} and ${depths[1]:-0} levels"
}

[[ ${SERVERS:-redis} != *redis* ]] || measure redis redis processCommand
[[ ${SERVERS:-postgresql} != *postgresql* ]] || measure postgresql PostgreSQL PortalRun
