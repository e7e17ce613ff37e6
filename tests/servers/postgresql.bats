#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# shellcheck disable=SC2016,SC2034 # jq expands its own variables; teardown reads STOP_SIGNAL.

load ../support/helpers
load ../support/calls
load ../support/servers

STOP_SIGNAL=INT

setup_file() {
	unpack_packages postgresql-15 postgresql-client-15
}

start_postgresql() {
	PATH=$UNPACKED/usr/lib/postgresql/15/bin:$PATH
	export PGHOST=127.0.0.1 PGPORT=$port PGUSER=postgres LC_ALL=C
	(exec_as_nobody initdb --no-sync --auth=trust --username=postgres data) || fail "$(<"$home/log")"
	# On a busy machine, the check for deadlocks can itself wait longer than the lock is held.
	start_server postgres -D data -h 127.0.0.1 -p "$port" -k '' -c fsync=off -c jit=off \
		-c deadlock_timeout=1h
	wait_until pg_isready -q
	pgbench --quiet --initialize
}

# has_backends COUNT CONDITION: as the server itself tells.
has_backends() {
	[[ $(psql -XAtc "select count(*) from pg_stat_activity
		where application_name = 'pgbench' and $2") == "$1" ]]
}

# Takes the row that every transaction of pgbench updates, and sleeps until all four clients have
# waited for over a second. Prints its own pid, theirs, and a time at which they still waited.
hold_row_lock() {
	psql -XAtq -v ON_ERROR_STOP=1 <<-'EOF'
		set statement_timeout = '2min';
		begin;
		update pgbench_branches set bbalance = 0;
		do $$ declare naps int := 0; begin
			while naps < 6 loop
				perform pg_sleep(0.3);
				naps := naps + (select (count(*) = 4)::int from pg_locks where not granted);
			end loop;
		end $$;
		select pg_backend_pid(), json_agg(pid order by pid), clock_timestamp()
			from pg_locks where not granted;
		commit;
	EOF
}

@test "the holder of a row lock is named, with its sleep and its victims" {
	start_postgresql
	spawn pgbench --client=4 --rate=200 --time=600 --no-vacuum &>pgbench.log
	start_recorder record --pt=off -p "$server" --with-children \
		--trigger PortalRun --slower-than 1s --stuck-after 5min --snapshots 100 &>said
	IFS='|' read -r holder victims time < <(hold_row_lock)
	wait_until has_backends 0 "xact_start < '$time'"
	stop_recorder

	# The recorder itself names them.
	for tid in "$holder" $(jq '.[]' <<<"$victims"); do
		grep -E "^PortalRun took .* on postgres \(tid $tid\)" said
	done
	grep -A1 "by postgres (tid $holder), which meanwhile:" said | grep 'blocked in .*pg_sleep'

	# A victim may have waited behind another, but the chain ends at the holder and its timer.
	assert_equal "$(ask_report '[.slow_calls[] | select(any(.. | objects | select(.by.pid == $holder) |
		.causes[]?; .by.device == "timer" and any(.stack[]; . == "pg_sleep"))) | .tid] | sort == $victims' \
		--argjson holder "$holder" --argjson victims "$victims")" true
	assert_equal "$(ask_report '.slow_calls | all(.duration_ns == (.causes | map(.ns) | add))')" true
	run -0 "$IPTBPF" report --limit=20 iptbpf.data
	grep -E '^Cause [0-9]+: postgres blocked in .*pg_sleep.*, woken by a timer$' <<<"$output"
	assert_contains "$output" "postgres (tid $holder) held up 4 calls besides its own:"
	for victim in $(jq '.[]' <<<"$victims"); do
		grep -E "^    .* tid $victim +blocked in .*(XactLockTableWait|LockTuple|heap_lock_tuple)" <<<"$output"
	done
}

@test "a slow query is timed between the server's USDT probes, with its text" {
	local query='select pg_sleep(1.2), $$a "quoted" text$$' probe=usdt:postgresql

	start_postgresql
	start_recorder record --pt=off -p "$server" --with-children --trigger $probe:query__start \
		--until $probe:query__done --until $probe:transaction__abort --capture arg1:string \
		--slower-than 1s --stuck-after 5min --snapshots 100
	# The query that fails reaches no query__done. The first gives a late probe time to arrive.
	psql -XAtq -c 'select pg_sleep(0.3)' -c 'select 1 / 0' -c "$query" -c 'select 1'
	stop_recorder

	assert_equal "$(ask_report '.slow_calls[] | select(.captured[0] == $query) |
		[.function, .ended, .duration_ns >= 1.2e9, (main_cause.stack | index("pg_sleep") != null)] | join(" ")' \
		--arg query "$query")" "$probe:query__start returned true true"
	assert_between "$(ask_report .latency.calls)" 3 4
	assert_equal "$(ask_report .latency.untimed_calls)" 0
}

# sorts_deeply: runs a slow query, and asks whether any slow call has a tree of four levels.
sorts_deeply() {
	psql -XAtc 'select count(distinct aid) from pgbench_accounts where abalance = 0' >>answers
	has_deep_call standard_ExecutorRun
}

@test "--calls auto gives a slow query a tree, in each new backend" {
	start_postgresql
	start_recorder record --no-decode -p "$server" --with-children --trigger PortalRun \
		--slower-than 5ms --snapshots 1000 --calls auto
	wait_until sorts_deeply
	stop_recorder
	assert_every_line '^100000$' cat answers
}
