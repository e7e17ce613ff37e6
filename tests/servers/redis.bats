#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# shellcheck disable=SC2016,SC2034 # jq expands its own variables; teardown reads STOP_SIGNAL.

load ../support/helpers
load ../support/calls
load ../support/servers

STOP_SIGNAL=TERM

# The server is the same program as redis-check-rdb, and tells by its name what to do.
setup_file() {
	unpack_packages redis-tools
	[[ ! ${UNPACKED:-} ]] || mv "$UNPACKED/usr/bin/redis-check-rdb" "$UNPACKED/usr/bin/redis-server"
}

redis() {
	"$UNPACKED/usr/bin/redis-cli" -e -h 127.0.0.1 -p "$port" "$@"
}

# record_command KEY_COUNT THRESHOLD WORD...: records that command, after some fast ones.
record_command() {
	start_server "$UNPACKED/usr/bin/redis-server" --bind 127.0.0.1 --port "$port" --save '' \
		--enable-debug-command local --slowlog-log-slower-than 0 --loglevel warning
	redis debug populate "$1" key 300
	redis slowlog reset
	start_recorder record --pt=off --no-decode -F 4000 -p "$server" --trigger processCommand \
		--slower-than "$2" --stuck-after 5min --snapshots 100
	redis -r 20 get key:1 >/dev/null
	redis "${@:3}"
	stop_recorder
}

# own_causes JQ_PROGRAM: asks about the last call's causes. On a busy machine any call can be slow,
# so the time in which it waited for a CPU is left out.
own_causes() {
	ask_report '.slow_calls | max_by(.begin_ns) | .causes | map(select(.kind != "runnable")) | '"$1"
}

# assert_slow_log_agrees COMMAND: redis times only the command, and so a little less than the call.
assert_slow_log_agrees() {
	local own_us

	own_us=$(redis --json slowlog get 30 | jq -e --arg name "$1" '.[] | select(.[3][0] == $name)[2]')
	assert_between "$own_us" "$(own_causes 'map(.ns) | add / 2000 | floor')" \
		"$(ask_report '.slow_calls | max_by(.begin_ns).duration_ns / 1000 | ceil')"
}

@test "KEYS is slow because it computes" {
	record_command 1000000 10ms keys 'no-such-key*'
	assert_equal "$(own_causes 'max_by(.ns) |
		[.kind, (.stack | any(. == "keysCommand"))] | join(" ")')" "computed true"
	assert_slow_log_agrees keys
}

@test "DEBUG SLEEP is slow because it waits for a timer" {
	record_command 10 200ms debug sleep 0.3
	assert_equal "$(own_causes 'max_by(.ns) |
		[.kind, .system_call, .by.device, (.stack | any(. == "debugCommand"))] | join(" ")')" \
		"blocked clock_nanosleep timer true"
	assert_slow_log_agrees debug
}

@test "BGSAVE is slow because of the fork" {
	record_command 1000000 1ms bgsave
	assert_equal "$(own_causes 'max_by(.ns) |
		[.kind, .system_call, (.stack | any(. == "rdbSaveBackground"))] | join(" ")')" \
		"system_call clone true"
}

# runs_script_deeply: runs a slow script, and asks whether any slow call has a tree of four levels.
runs_script_deeply() {
	redis eval 'return #redis.call("keys", "*")' 0 >/dev/null
	has_deep_call evalGenericCommand
}

@test "--calls auto gives a slow script a tree" {
	start_server "$UNPACKED/usr/bin/redis-server" --bind 127.0.0.1 --port "$port" --save '' \
		--enable-debug-command local --loglevel warning
	redis debug populate 100000
	start_recorder record --no-decode -p "$server" --trigger processCommand --slower-than 10ms \
		--snapshots 1000 --calls auto
	wait_until runs_script_deeply
	stop_recorder
	assert_equal "$(redis dbsize)" 100000
}
