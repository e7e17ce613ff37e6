#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause

load ../support/helpers

# Prints the recorder's own memory in KiB, and its descriptors.
measure() {
	echo "$(awk '/^RssAnon/ { print $2 }' "/proc/$recorder/status")" \
		"$(find "/proc/$recorder/fd" -type l | wc -l)"
}

churn() {
	while "$WORKLOADS/counts" all 22 >/dev/null; do sleep 0.2; done
}

@test "a long circular run keeps flat memory and descriptors" {
	require_root
	spawn churn
	start_recorder record --circular --history-size=1M -p $!
	for _ in {1..20}; do
		sleep $((${SOAK_SECONDS:-600} / 20))
		measure
	done >measured
	stop_recorder
	sed 's/^/# KiB, descriptors: /' measured >&3
	# By half-time the history has filled.
	read -r memory descriptors < <(sed -n 10p measured)
	read -r last_memory last_descriptors < <(tail -1 measured)
	assert_between "$last_memory" 1 $((memory + memory / 20 + 256))
	assert_between "$last_descriptors" 1 $((descriptors + 4))
	assert_accounted iptbpf.data
	assert_between "$(function_total iptbpf.data fib samples)" 10 100000000
}
