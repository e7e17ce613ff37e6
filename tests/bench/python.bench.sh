#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# Python's frames: how many samples are right, and what they cost at 999 Hz, beside py-spy.
set -euo pipefail
shopt -s inherit_errexit
# shellcheck source=tests/bench/figures.bash
source "${0%/*}/figures.bash"

ROUNDS=${ROUNDS:-80}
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

# slowdown FILE: of the pairs in it, with a lap without and one with the profiler.
slowdown() {
	awk '{ print 100 * ($2 / $1 - 1) }' "$1" >ratios
	calculate '%.1f%% (%.1f to %.1f)' "$(median ratios), $(median_bounds ratios)"
}

# One recorder stays attached, and is started for every other lap.
ours() {
	local name=bench-$$ recorder plain

	rm -rf iptbpf.data ready
	mkfifo ready
	"${record[@]}" --name $name --ready-fd 9 -p "$target" 9>ready 2>messages &
	recorder=$!
	read -r <ready
	for ((round = 0; round < ROUNDS; round++)); do
		"$IPTBPF" ctl --name $name stop >/dev/null 2>&1
		plain=$(lap)
		"$IPTBPF" ctl --name $name start >/dev/null 2>&1
		echo "$plain $(lap)"
	done >pairs
	kill $recorder
	wait $recorder || { cat messages >&2 && return 1; }
	slowdown pairs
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
	slowdown pairs
}

accuracy "a service with two threads" "$programs/cases.py" service 1000000
accuracy pydoc -m pydoc argparse
conda=$("${0%/*}/../tools/conda-environment" py-spy) || conda=
# The same code, as a version that iptbpf does not know, and so samples as it does any program.
sed 's/Py_Version\x00/No_Version\x00/' "$PYTHON" >python-unknown
chmod +x python-unknown
for name in service pydoc; do
	start_work ./python-unknown $name
	native=$(ours)
	stop_work
	grep -q 'only native frames' messages
	start_work "$PYTHON" $name
	measured=$(ours)
	[[ -z $conda ]] || measured+=", against $(theirs "$conda/bin/py-spy")"
	stop_work
	row "Slowdown of Python's $name at 999 Hz" "${conda:+py-spy}" "$measured"
	row "The same without Python's frames" "" "$native"
done
