#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# shellcheck disable=SC2154 # bats sets $stderr.
# Samples that the installed perf records, against what perf report makes of the same file. Only
# software events are used, so no test needs hardware counters.

load ../support/helpers
load ../support/must

setup() {
	common_setup
	require_root
	export HOME=$PWD DEBUGINFOD_URLS=
	program=$WORKLOADS/profiled
}

# record OPTION...: samples $program, which a shell execs, into perf.data.
record() {
	rm -rf perf.data
	perf record -q -N --no-bpf-event -o perf.data "$@" -- sh -c "exec '$program'"
}

# Adds up lines of "EVENT KEY SAMPLES PERIOD".
add_up() {
	awk -F '\t' '{ key = $1 " " $2; samples[key] += $3; period[key] += $4 }
		END { for (key in samples) printf "%s %d %.0f\n", key, samples[key], period[key] }' |
		sort
}

# Both of these give each event's samples and period: in all, by thread, by module, and by function
# of the program. Elsewhere a function may have several names, of which each tool prefers another.
# Unmapped code counts with the kernel, since the tools may place a BPF program in either.
perf_totals() {
	must perf report -i perf.data --stdio --no-children --no-group --no-inline -g none -t $'\t' \
		-s pid,dso,sym -F sample,period,pid,dso,sym 2>perf.log |
		awk -F ' *\t *' -v OFS='\t' -v program="${program##*/}" '
			/^# Samples: / { split($0, quoted, "\047"); event = quoted[2] }
			/^#/ || NF < 5 { next }
			{
				print event, "all", $1, $2
				print event, "tid " ($3 + 0), $1, $2
				print event, "in " ($5 ~ /^\[k\]/ || $4 == "[unknown]" ? "kernel" : $4), $1, $2
			}
			$4 == program && $5 ~ /\] (spin|middle|touch|work|main)$/ {
				print event, substr($5, 5), $1, $2
			}' | add_up
}

our_totals() {
	local event

	iptbpf decode -q --format=summary perf.data >summary.json
	jq -r '.events[] | select(.samples > 0) | .name' summary.json | while read -r event; do
		{
			iptbpf report --format=json --event="$event" perf.data
			iptbpf report --format=json --event="$event" --by=thread perf.data
		} | jq -rs --slurpfile summary summary.json --arg program "${program##*/}" '
			def row(key): [key, .self_samples, .self_period];
			.[0].event as $event |
			($summary[0].events[] | select(.name == $event) | ["all", .samples, .period]),
			(.[1].threads[] | select(.self_samples > 0) | row("tid \(.tid)")),
			(.[0].functions[] | select(.self_samples > 0) |
				row("in \(.module | sub("^\\[(?!vdso).*"; "kernel"))"),
				(select(.module == $program and
					(.name | test("^(spin|middle|touch|work|main)$"))) | row(.name)))
			| [$event] + . | @tsv'
	done | add_up
}

assert_same_as_perf() {
	perf_totals >theirs
	our_totals >ours
	grep -qE ' (spin|touch|in kernel) ' theirs || fail "perf saw nothing: $(cat theirs perf.log)"
	diff theirs ours
}

# same_as_perf OPTION...
same_as_perf() {
	echo "perf record $*"
	record "$@"
	assert_same_as_perf
}

folded() {
	iptbpf report --format=folded perf.data "$@"
}

@test "clocks, at a frequency and at a period, have perf's totals" {
	same_as_perf -e cpu-clock
	same_as_perf -e task-clock:u -c 300000 -g
	assert_equal "$(function_total perf.data spin self_ns)" \
		"$(($(function_total perf.data spin self_samples) * 300000))"
	# Other tools count samples in this format.
	assert_equal "$(folded | awk '{ sum += $NF } END { print sum }')" "$(summary_of perf.data samples)"
}

@test "several events, groups and their counters have perf's totals" {
	same_as_perf -e page-faults:u -e cpu-clock:u -e minor-faults:u -d
	same_as_perf -e '{cpu-clock,page-faults}:uS' --no-inherit
	same_as_perf -e 'cpu-clock/period=200000/u,minor-faults/period=7,name=faults/u' --sample-cpu
}

@test "compressed, parallel, overwriting and timeless files have perf's totals" {
	same_as_perf -e cpu-clock:u -z --call-graph dwarf,1024
	assert_refused 1 "temporary file in missing" env TMPDIR=missing "$IPTBPF" report perf.data
	same_as_perf -e cpu-clock:u -e page-faults:u --threads -z
	same_as_perf -e cpu-clock:u --overwrite --buildid-mmap -k monotonic
	same_as_perf -e page-faults:u --per-thread --no-timestamp
	assert_contains "$(folded)" ";touch "
	assert_equal "$(jq .duration_ns summary.json)" null
	assert_refused 1 "have no times; leave out --time" "$IPTBPF" report --time=1ms- perf.data
	assert_refused 1 "name no CPU; leave out --cpu-id" "$IPTBPF" report --cpu-id=0 perf.data
	run -0 "$IPTBPF" decode perf.data
	assert_contains "$output" "the timeline shows only their order"
}

@test "a tracepoint's hits are counted, and the running kernel names its code" {
	perf list tracepoint 2>/dev/null | grep -q sched:sched_switch || skip "needs tracefs"
	same_as_perf -e sched:sched_switch -g
	assert_contains "$(iptbpf report perf.data)" "of the tracepoint sched:sched_switch"
	assert_contains "$(folded --event=sched_switch)" ";schedule;"
}

@test "standard input is read, from a pipe or a file" {
	perf record -q -N --no-bpf-event -e page-faults:u -c 1 -o - -- "$program" | tee perf.data |
		iptbpf report --format=json - >piped.json
	assert_same_as_perf
	iptbpf report --format=json perf.data | cmp piped.json
	iptbpf report --format=json - <perf.data | cmp piped.json
	assert_refused 1 "standard input is empty" "$IPTBPF" report - </dev/null
	assert_refused 1 "cannot save standard input: Is a directory" "$IPTBPF" report - <.
}

@test "an event that is no clock is shown in its own unit, and never as time" {
	record -e page-faults:u -c 1
	iptbpf report perf.data >table
	assert_contains "$(head -1 table)" "samples of page-faults:u"
	grep -E '^ *[0-9.]+% +500 +500 +500  touch ' table
	refute_line '[0-9] [mun]?s ' cat table
	assert_equal "$(iptbpf report --format=json perf.data | jq -c '[.weight, .waiting_ns] +
		(.functions[0] | [.self_period, .self_ns, .running_ns, .blocked_ns, .instructions])')" \
		'["events",null,500,null,null,null,0]'
	assert_contains "$(folded)" ";touch 500"
	assert_contains "$(iptbpf report --format=svg perf.data)" $'touch\n500, '
	iptbpf report --format=pprof -o - perf.data | gunzip >profile
	grep -q page-faults:u profile
	run -1 grep -q nanoseconds profile
	for option in --weight=running --weight=elapsed --min-duration=1ms; do
		iptbpf report "$option" perf.data 2>log | cmp table
		assert_contains "$(<log)" "tell no running time, so ${option%=*} has no effect"
	done
	assert_contains "$(folded --weight=running --min-duration=1ms)" ";touch 500"
	assert_contains "$(<table)" "The samples have no callers"
	for option in --weight=blocked --format=waits; do
		assert_contains "$(iptbpf report "$option" perf.data 2>&1)" "has no context switches"
	done
}

@test "at a frequency without periods, samples count, and are not compared with events" {
	record -e page-faults:u -c 1
	mv perf.data counted.data
	record -e page-faults:u -F 1000 --no-period
	assert_equal "$(iptbpf report --format=json perf.data | jq -c '[.weight, .period]')" '["samples",null]'
	assert_refused 1 "the second samples without periods" "$IPTBPF" diff counted.data perf.data
	assert_refused 1 "leave it out" "$IPTBPF" diff --weight=running counted.data counted.data
}

@test "waits are known only from switches that name their CPU" {
	record -e cpu-clock:u --switch-events
	run -0 --separate-stderr "$IPTBPF" report --format=json perf.data
	assert_contains "$stderr" "record with perf record --switch-events --sample-cpu"
	assert_equal "$(jq .waiting_ns <<<"$output")" null
	same_as_perf -e cpu-clock:u -e page-faults:u --switch-events --sample-cpu
	for event in cpu-clock page-faults; do
		iptbpf report --format=json --event=$event perf.data |
			jq -e '.waiting_ns > 0 and
				.waiting_ns == ([.functions[] | .blocked_ns + .runnable_ns] | add)'
	done
}

@test "--event takes a part of a name, and lists the events if that is not clear" {
	record -e page-faults:u -e page-faults:uD -e alignment-faults:u -e cpu-clock:u
	run -0 --separate-stderr "$IPTBPF" report perf.data
	assert_contains "${lines[0]}" "samples of page-faults:u"
	assert_contains "$stderr" "--event=NAME takes those of page-faults:uD, cpu-clock:u"
	assert_equal "$(summary_of perf.data event --event=CPU-clock)" '"cpu-clock:u"'
	assert_equal "$(summary_of perf.data architecture)" '"x86_64"'
	assert_refused 1 "several events of perf.data; give one of page-faults:u, page-faults:uD" \
		"$IPTBPF" report --event=page-faults perf.data
	assert_refused 1 "no sampled event of perf.data; give one of page-faults:u, page-faults:uD, cpu-clock:u" \
		"$IPTBPF" report --event=cycles perf.data
	assert_refused 1 "is no clock; leave it out" \
		"$IPTBPF" report --event=cpu-clock --weight=events perf.data
}

@test "stack dumps are unwound to the frames that perf finds" {
	program=$WORKLOADS/profiled-optimized
	record -e cpu-clock -c 500000 --call-graph dwarf,4096
	expected=$(must perf script -i perf.data --no-inline -F ip,sym |
		awk -v RS= '{ count += $2 == "spin" && $4 == "middle" && $6 == "main" } END { print count }')
	((expected > 0))
	folded -q >stacks
	assert_equal "$(awk '/;_start;.*;main;middle;spin / { print $NF }' stacks)" "$expected"
	refute_line 'incomplete.*;spin ' cat stacks
}

@test "a chain of frame pointers is whole only if it passes every caller up to main" {
	record -e page-faults:u -c 1 -g
	assert_contains "$(folded)" ";main;touch 500"
	refute_line 'incomplete.*;touch 500' folded
	program=$WORKLOADS/profiled-optimized
	record -e page-faults:u -c 1 -g
	folded | grep 'incomplete.*;touch '
	refute_line '^[^[]*;touch ' folded
}

@test "a file without samples says why" {
	perf stat record -e task-clock -o perf.data true 2>/dev/null
	run -0 "$IPTBPF" report perf.data
	assert_contains "$output" "is from perf stat, and has no samples"
	record -e cpu-clock -c 100000000000
	run -0 "$IPTBPF" report perf.data
	assert_contains "$output" "has no samples; record for longer"
}

@test "another architecture's code is named, and its stack dumps are declared unread" {
	cp "$program" copy
	program=$PWD/copy
	record -e page-faults:u -c 1 --call-graph dwarf,64
	LC_ALL=C sed -i 's/\x00x86_64\x00\x00/\x00riscv64\x00/' perf.data
	printf '\xf3' | dd of=copy bs=1 seek=18 conv=notrunc status=none # e_machine
	run -0 --separate-stderr "$IPTBPF" report --format=folded perf.data
	assert_contains "$output" ";[incomplete stack];touch 500"
	assert_contains "$stderr" "cannot unwind, since it needs the registers of x86-64 or arm64 code"
	assert_equal "$(summary_of perf.data architecture)" '"riscv64"'
}
