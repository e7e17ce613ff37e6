# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash disable=SC2034,SC2154 # Variables pass between here, bats and the tests.
# Shared by every bats file: load ../support/helpers
#
# Each test starts in an empty folder of its own. A file that defines setup or teardown calls
# common_setup or common_teardown from it.

bats_require_minimum_version 1.5.0

ROOT=$(cd "${BASH_SOURCE[0]%/*}/../.." && pwd)
: "${IPTBPF:=$ROOT/build/iptbpf}" "${WORKLOADS:=$ROOT/build/workloads}"
PATH=$ROOT/tests/tools:$PATH:/usr/sbin:/sbin
# Under `sudo make test` these would make iptbpf give up root, which a test must ask for itself.
unset SUDO_UID SUDO_GID SUDO_USER

common_setup() {
	spawned=()
	cd "$BATS_TEST_TMPDIR" || return
}

common_teardown() {
	local pid

	for pid in "${spawned[@]}"; do
		# A job that has been waited for is gone, and its pid may be somebody else's by now.
		if jobs -p | grep -qx "$pid"; then
			kill -KILL "$pid" 2>/dev/null || true
			wait "$pid" 2>/dev/null || true
		fi
	done
}

setup() { common_setup; }
teardown() { common_teardown; }

# spawn COMMAND...: runs it in the background until the test ends. $! is its pid.
spawn() {
	"$@" 3>&- &
	spawned+=("$!")
}

fail() {
	echo "$*" >&2
	return 1
}

# wait_until COMMAND...: repeats it until it succeeds, for a minute at most.
wait_until() {
	local deadline=$((SECONDS + 60))

	until "$@"; do
		((SECONDS < deadline)) || fail "gave up waiting for: $*" || return
		sleep 0.02
	done
}

require_root() {
	((EUID == 0)) || skip "needs root"
}

# assert_equal ACTUAL EXPECTED
assert_equal() {
	[[ $1 == "$2" ]] || fail "expected '$2', got '$1'"
}

# assert_between ACTUAL LOWEST HIGHEST
assert_between() {
	if ! [[ $1 =~ ^-?[0-9]+$ ]] || (($1 < $2 || $1 > $3)); then
		fail "expected $2 to $3, got '$1'"
	fi
}

# assert_contains TEXT PART
assert_contains() {
	[[ $1 == *"$2"* ]] || fail "expected '$2' in: $1"
}

# refute_contains TEXT PART
refute_contains() {
	[[ $1 != *"$2"* ]] || fail "did not expect '$2' in: $1"
}

# The next three take a command, not its output: one that crashes inside "$(...)" prints nothing
# too, and its status is lost there.

# assert_silent COMMAND...: it succeeds, and prints nothing on standard output.
assert_silent() {
	local text

	text=$("$@") || fail "status $? from: $*" || return
	assert_equal "$text" ""
}

# refute_line REGEX COMMAND...: it succeeds and prints lines, of which none matches.
refute_line() {
	local text

	text=$("${@:2}") && [[ $text ]] || fail "a failure or no output from: ${*:2}" || return
	grep -E -- "$1" <<<"$text" >&2 || return $(($? != 1))
	fail "those lines match '$1'"
}

# assert_every_line REGEX COMMAND...: it succeeds and prints lines, of which each matches.
assert_every_line() {
	local text

	text=$("${@:2}") && [[ $text ]] || fail "a failure or no output from: ${*:2}" || return
	grep -vE -- "$1" <<<"$text" >&2 || return $(($? != 1))
	fail "those lines do not match '$1'"
}

# assert_refused STATUS PART COMMAND...: it ends with STATUS, prints no result, and explains
# itself in one line that holds PART.
assert_refused() {
	run --separate-stderr "${@:3}"
	assert_contains "$stderr" "$2" && assert_equal "$status" "$1" && assert_equal "$output" "" ||
		return
	((${#stderr_lines[@]} == 1)) || fail "expected one line, got: $stderr"
}

# summary_of RECORDING KEY [OPTION...]: one value of the decoder's summary.
summary_of() {
	"$IPTBPF" decode --format=summary "$1" "${@:3}" | jq -e ".$2"
}

# function_total RECORDING FUNCTION KEY [OPTION...]: one column of the report; 0 if it never ran.
function_total() {
	"$IPTBPF" report --format=json "$1" "${@:4}" |
		jq -e --arg name "$2" "[.functions[] | select(.name == \$name).$3] | add // 0"
}

# calls_of RECORDING FUNCTION [OPTION...]
calls_of() {
	function_total "$1" "$2" calls "${@:3}"
}

# start_target WORKLOAD ARGUMENT...: starts a workload that calls gate_wait(), and returns once it
# waits there. Sets $target to its pid; release_target lets it go on.
start_target() {
	rm -f gate
	mkfifo gate
	GATE=$PWD/gate spawn "$@"
	target=$!
	exec {gate}>gate
	rm gate
}

release_target() {
	echo >&"$gate"
}

exec_recorder() {
	exec "$IPTBPF" "$1" --ready-fd 9 "${@:2}" 9>ready
}

# start_recorder record|system-wide ARGUMENT...: returns once tracing is on. Sets $recorder.
start_recorder() {
	mkfifo ready
	spawn exec_recorder "$@"
	recorder=$!
	read -r <ready || fail "the recorder ended before it was ready" || return
	rm ready
}

# stop_recorder [SIGNAL]: its status is the recorder's.
stop_recorder() {
	kill -"${1:-TERM}" "$recorder"
	wait "$recorder"
}

# assert_recorder_ends_with STATUS [SIGNAL]
assert_recorder_ends_with() {
	local ended=0

	stop_recorder "${@:2}" || ended=$?
	assert_equal "$ended" "$1"
}

# as_nobody COMMAND...
as_nobody() {
	setpriv --reuid=65534 --regid=65534 --clear-groups "$@"
}

# has_state PID LETTER: the state that ps shows.
has_state() {
	local stat

	read -r stat <"/proc/$1/stat" && [[ ${stat##*) } == "$2"* ]]
}

# require_conda PACKAGE[=VERSION]...: sets $conda to the folder of an environment that has them.
# Continuous integration may not skip.
require_conda() {
	conda=$(conda-environment "$@") && return
	[[ ${CI:-} ]] || skip "needs micromamba, and $* from conda-forge"
	fail "cannot fetch $* from conda-forge"
}

# require_perfetto: before perfetto-query. Continuous integration may not skip.
require_perfetto() {
	local reason

	reason=$(perfetto-query --check 2>&1) && return
	[[ ${CI:-} ]] || skip "$reason"
	fail "$reason"
}

# assert_perfetto_loads FILE [SQL...]: Perfetto's importer counts no error and no lost data. Only
# then are the queries' rows printed; asking here saves loading the file again.
assert_perfetto_loads() {
	local rows

	rows=$(perfetto-query "$1" "select 'complaints: ' || ifnull(group_concat(name), 'none')
		from stats where severity != 'info' and value > 0" "${@:2}") &&
		assert_equal "${rows%%$'\n'*}" "complaints: none" && sed 1d <<<"$rows"
}

# records_of RECORDING KIND: those lines of the sideband listing.
records_of() {
	"$IPTBPF" decode --format=sideband "$1" | awk -v kind="$2" '$2 == kind'
	return "${PIPESTATUS[0]}"
}

# field_of NAME: that field of each sideband line on standard input.
field_of() {
	grep -oE " $1=(\"[^\"]*\"|[^ ]*)" | cut -d= -f2- | tr -d '"'
}

# assert_intact RECORDING: it was closed in order, lost nothing, and decodes without an error.
assert_intact() {
	assert_equal "$("$IPTBPF" decode --format=summary "$1" |
		jq -c '{complete, errors, lost_records}')" \
		'{"complete":true,"errors":0,"lost_records":0}'
}

# assert_accounted RECORDING: every record that BPF made was written, or counted as dropped.
assert_accounted() {
	local end

	end=$(records_of "$1" end) && assert_contains "$end" emitted= || return
	assert_equal "$(field_of emitted <<<"$end")" \
		$(($(field_of written <<<"$end") + $(field_of dropped <<<"$end")))
}

# assert_runs_on PID: it is neither dead, stopped nor traced, and uses more CPU time.
assert_runs_on() {
	local before

	before=$(cut -d' ' -f14,15 "/proc/$1/stat")
	assert_equal "$(grep TracerPid "/proc/$1/status")" $'TracerPid:\t0' || return
	wait_until has_run_since "$1" "$before"
}

has_run_since() {
	local ticks

	ticks=$(cut -d' ' -f14,15 "/proc/$1/stat") && [[ $ticks != "$2" ]] && ! has_state "$1" Z
}

# session_is STATE: what the running recorder answers.
session_is() {
	[[ $("$IPTBPF" ctl status --json) == *"\"state\": \"$1\""* ]]
}

# finding NAME KEY: one value of a check, from doctor's JSON in $output.
finding() {
	jq -r --arg name "$1" ".checks[] | select(.name == \$name).$2" <<<"$output"
}
