#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# Python's frames: how many samples are right, and what they cost at 999 Hz, beside a bare timer and py-spy.
set -euo pipefail
shopt -s inherit_errexit
# shellcheck source=tests/bench/figures.bash
source "${0%/*}/figures.bash"

ROUNDS=${ROUNDS:-300}
PYTHON=${PYTHON:-/usr/bin/python3}
((EUID == 0)) || {
	echo "Python's rows need root." >&2
	exit 0
}
unset SUDO_UID SUDO_GID
programs=${0%/*}/../workloads/python
record=("$IPTBPF" record -q --pt=off --no-decode)

# accuracy NAME PROGRAM...
accuracy() {
	local right total

	rm -rf iptbpf.data
	"${record[@]}" -F 3000 -- "$PYTHON" "$programs/tracebacks.py" run 2000 "${@:2}"
	"$IPTBPF" decode --format=sideband | "$PYTHON" "$programs/tracebacks.py" compare >counts
	read -r right total <counts
	row "Samples of $1 whose every function, file and line is right" "its own tracebacks" \
		"$(calculate %.1f%% "100 * $right / $total") of $total"
}

# start_work INTERPRETER WORK: each line to it runs one lap, and it answers with the nanoseconds.
start_work() {
	coproc work { exec "$1" -B "$programs/laps.py" "$2"; }
	target=$!
	lap >/dev/null
}

lap() {
	local ns

	echo >&"${work[1]}"
	read -r ns <&"${work[0]}"
	echo "$ns"
}

stop_work() {
	kill "$target"
	wait "$target" || true
}

# slowdown FILE COLUMN [BASE]: by how many percent of the first column's lap that column's exceeds BASE's.
slowdown() {
	awk -v lap="$2" -v base="${3:-1}" '{ print 100 * ($lap - $base) / $1 }' "$1" >ratios
	calculate '%.1f%% (%.1f to %.1f)' "$(median ratios), $(median_bounds ratios)"
}

tell_perf() {
	echo "$1" >&"$to_perf"
	read -r <&"$from_perf"
}

# Writes `laps`, with three in a line: undisturbed, under perf's timer without stacks, and recorded.
take_turns() {
	local name=bench-$$ recorder perf to_perf from_perf plain timer

	rm -rf iptbpf.data ready control answers
	mkfifo ready control answers
	exec {to_perf}<>control {from_perf}<>answers
	perf record -q --no-bpf-event -B -N -o perf.data -e cpu-clock -F 999 -D -1 \
		--control "fd:$to_perf,$from_perf" -p "$target" 2>/dev/null &
	perf=$!
	"${record[@]}" --name $name --ready-fd 9 -p "$target" 9>ready 2>messages &
	recorder=$!
	read -r <ready
	for ((round = 0; round < ROUNDS; round++)); do
		"$IPTBPF" ctl --name $name stop >/dev/null 2>&1
		plain=$(lap)
		tell_perf enable
		timer=$(lap)
		tell_perf disable
		"$IPTBPF" ctl --name $name start >/dev/null 2>&1
		echo "$plain $timer $(lap)"
	done >laps
	tell_perf stop
	kill $recorder
	wait $perf || true
	wait $recorder || { cat messages >&2 && return 1; }
}

# py-spy stops the process for each sample, and only so gets a stack of one moment.
theirs() {
	local spy plain

	for ((round = 0; round < 9; round++)); do
		plain=$(lap)
		"$1" record --rate 999 --format raw -o spy.txt -p "$target" >/dev/null 2>&1 &
		spy=$!
		sleep 0.2
		echo "$plain $(lap)"
		kill -INT $spy
		wait $spy || true
	done >pairs
	slowdown pairs 2
}

accuracy "a service with two threads" "$programs/cases.py" service 1000000
accuracy pydoc -m pydoc argparse
conda=$("${0%/*}/../tools/conda-environment" py-spy) || conda=
for name in service pydoc; do
	start_work "$PYTHON" $name
	take_turns
	row "Slowdown of Python's $name at 999 Hz" "a timer that takes no stack" \
		"$(slowdown laps 3), against $(slowdown laps 2); more by $(slowdown laps 3 2)"
	[[ -z $conda ]] || row "The same under py-spy" "" "$(theirs "$conda/bin/py-spy")"
	stop_work
done
