#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# What limits the decoder on large recordings: many streams, work for one thread only, and memory.
set -euo pipefail
# shellcheck source=tests/bench/decoder.bash
source "${0%/*}/decoder.bash"

compare_streams() {
	local i

	# Each CPU runs the flow once, and then two run it as often in all.
	make_trace perl timed,cpus=64 0
	make_trace perl timed,cpus=2 $(($(cat perl-timed,cpus=64/*.pt | wc -c) / 1000000 - 1))
	for ((i = 0; i < rounds; i++)); do
		sample_views perl-timed,cpus=2 1
		sample_views perl-timed,cpus=64 1
	done
	row "Speed of summary, report and timeline with 64 streams" "two" \
		"$(view_ratios perl-timed,cpus=2-VIEW-1 perl-timed,cpus=64-VIEW-1)"
}

# All that is not under unit_decoder_run() is work that no worker can take.
profile_report() {
	perf record -q -e cpu-clock -F 1000 -m 16M --call-graph dwarf -o profile -- \
		"$IPTBPF" report -j1 "$1" >/dev/null
	row "Work of \`report\` on the calling thread alone, $1" "all of it" \
		"$(perf script -i profile -F ip,sym --no-inline | awk -v RS= \
			'{ serial += !/unit_decoder_run/ } END { printf "%.1f%%", 100 * serial / NR }')"
}

compare_with_perf() {
	local data=perl-perf,timed/perf.data i

	make_trace perl perf,timed 4
	sample perf perf script --itrace=cre -i "$data"
	for ((i = 0; i < rounds; i++)); do
		sample calls "$IPTBPF" decode --format=calls -j1 "$data"
	done
	row "\`decode --format=calls -j1\`" "\`perf script --itrace=cre\`" "$(ratio perf calls) times"
}

measure_memory() {
	local view text=

	make_trace perl timed 1000
	sample_views perl-timed 2
	for view in summary report timeline; do
		text+="${text:+, }$(($(least "perl-timed-$view-2" 3) / 1024))"
	done
	row "Peak memory of summary, report and timeline at 1 GB" "" "$text MiB"
}

step_perl 20
compare_streams
profile_report perl-timed,cpus=2
make_trace perl timed,filter 32
profile_report perl-timed,filter
compare_with_perf
measure_memory
