#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# shellcheck disable=SC2154 # bats sets $stderr.

load ../support/helpers
load ../support/must
load ../support/pprof
load ../support/scenes

teardown() {
	[[ ! ${live_map:-} ]] || rm -f "$live_map"
	common_teardown
	assert_nothing_failed
}

# The text of each frame's tooltip in an SVG, up to its first newline.
svg_frames() {
	local count

	count=$(must xmllint --xpath 'count(//*[local-name()="title"])' "$1")
	for ((i = 1; i <= count; i++)); do
		must xmllint --xpath "string((//*[local-name()='title'])[$i])" "$1" | sed -n 1p
	done
}

@test "PT gives each function its calls, times and depth" {
	server_scene
	assert_equal "$(row_of handle '.calls, .self_ns, .total_ns, .max_depth')" "2 340000 8100000 3"
	assert_equal "$(row_of parse '.calls, .p50_ns, .p99_ns, .max_ns' --pid=10)" "2 20000 40000 40000"
	assert_equal "$(row_of checksum '.samples, .self_samples, .total_ns')" "3 3 3000000"
	assert_equal "$(row_of main '.max_depth, .samples, .self_samples')" "1 3 0"
}

@test "time splits into running, runnable and blocked, with and without PT" {
	server_scene
	assert_equal "$(row_of lock '.running_ns, .runnable_ns, .blocked_ns')" "200000 500000 4000000"
	assert_equal "$(row_of flush '.running_ns, .runnable_ns, .blocked_ns')" "4240000 1000000 0"
	assert_equal "$(row_of handle '.running_ns, .runnable_ns, .blocked_ns' --from=samples)" \
		"3000000 500000 4000000"
}

@test "recursion counts once in the total, and on each thread" {
	scene iptbpf.data <<-EOF
		1 10 start 0 main
		10 10 call walk
		20 10 call walk
		25 10 sample
		30 10 return
		50 10 return
		60 10 end
		2 11 start 1 worker
		15 11 call walk
		22 11 return
		23 11 end
	EOF
	assert_equal "$(row_of walk '.calls, .self_ns, .total_ns, .samples')" "3 47000 47000 1"
}

# groups BY KEY JQ_EXPRESSION [OPTION...]: values from each row of a grouped report.
groups() {
	must "$IPTBPF" report --format=json --by="$1" "${@:4}" | jq -r ".$2[] | [$3] | join(\" \")"
}

@test "--by adds up threads, processes and modules, with and without PT" {
	server_scene
	assert_text "$(groups thread threads '.name, .tid, .pid, .running_ns, .blocked_ns')" <<-EOF
		server 10 10 5090000 4000000
		flusher 11 10 4350000 0
		other 20 20 500000 0
	EOF
	assert_text "$(groups process processes '.name, .pid, .total_ns, .calls')" <<-EOF
		server 10 14940000 10
		other 20 500000 2
	EOF
	assert_equal "$(groups module modules '.self_ns, .total_ns' --pid=10)" "14940000 14940000"
	assert_equal "$(groups thread threads '.tid, .samples' --from=samples | xargs)" "10 3 11 2"
	assert_contains "$(iptbpf report --by=thread)" "flusher  (tid 11, pid 10)"
	assert_refused 1 "use --format=table or json" "$IPTBPF" report --by=thread --format=svg
}

@test "the table ranks by running time, or as asked" {
	first() { iptbpf report --tid=10 "$@" | awk 'NR == row { print $(NF - 1) } /^ *SHARE/ { row = NR + 1 }'; }

	server_scene
	assert_equal "$(first)" checksum
	assert_equal "$(first --weight=blocked)" lock
	assert_equal "$(first --sort=total)" main
	assert_equal "$(first --sort=max)" serve
	assert_contains "$(iptbpf report --limit=2)" "... and 8 more"
}

@test "folded stacks count samples, and mark a stack that ends early" {
	server_scene samples
	assert_text "$(iptbpf report --format=folded)" <<-EOF
		flusher;[incomplete stack];flush 1
		flusher;worker;flush 1
		server;main;serve;handle;checksum 3
	EOF
	assert_equal "$(iptbpf report --format=folded --weight=blocked)" \
		"server;main;serve;handle;lock 4000000"
	assert_equal "$(summary_of iptbpf.data samples) $(summary_of iptbpf.data whole_stack_share)" "5 0.8"
}

@test "folded stacks from PT count nanoseconds" {
	server_scene
	assert_text "$(iptbpf report --format=folded --function=handle)" <<-EOF
		server;handle 340000
		server;handle;checksum 3000000
		server;handle;lock 200000
		server;handle;parse 60000
	EOF
}

@test "every filter narrows a report from PT" {
	server_scene
	assert_equal "$(calls_of iptbpf.data parse --pid=10)" 2
	assert_equal "$(calls_of iptbpf.data parse --tid=11,20)" 1
	assert_equal "$(row_of parse '.calls, .max_depth' --function=handle)" "2 2"
	assert_equal "$(calls_of iptbpf.data parse --min-duration=40us)" 2
	assert_equal "$(row_of handle '.calls, .total_ns' --cpu-id=1)" "0 3300000"
	assert_equal "$(row_of handle '.calls, .total_ns' --cpu-id=0)" "2 4800000"
	for range in 120us-1020us +0.00012-+0.00102 100.00012-100.00102 0.00012,0.00102; do
		assert_equal "$(row_of parse '.calls, .total_ns' --pid=10 --time=$range)" "1 20000"
	done
	assert_equal "$(row_of lock '.total_ns, .blocked_ns' --time=2ms-3ms)" "1000000 1000000"
}

@test "each moment belongs to one CPU, and a wait to the CPU that it left" {
	times() { row_of work '.running_ns, .runnable_ns, .blocked_ns' "$@"; }

	scene iptbpf.data <<-EOF
		0 10 start 1 main
		100 10 call work
		1000 10 preempt 1100 1
		1500 10 sample
		2000 10 preempt 2200 2
		2500 10 sample
		3000 10 block 3400 4000 0 11
		4500 10 sample
		5000 10 return
		5100 10 gap 5200
		5300 10 end
	EOF
	assert_equal "$(times)" "3600000 900000 400000"
	assert_equal "$(times --cpu-id=0), $(times --cpu-id=1), $(times --cpu-id=2)" \
		"1000000 0 0, 1800000 300000 0, 800000 600000 400000"
	assert_equal "$(times --cpu-id=1,2 --time=2.1ms-3.1ms)" "800000 100000 100000"
	assert_equal "$(times --from=samples --cpu-id=1), $(times --from=samples --cpu-id=2)" \
		"1000000 300000 0, 1000000 600000 400000"
	assert_equal "$(iptbpf decode --format=calls --cpu-id=2 | awk '/\[(runn|block)/ { print $4 }' | xargs)" \
		"400.000 600.000"
	for key in instructions calls returns gaps samples; do
		parts=$(for cpu in 0 1 2; do summary_of iptbpf.data $key --cpu-id=$cpu; done | paste -sd+)
		assert_equal "$key $((parts))" "$key $(summary_of iptbpf.data $key)"
	done
}

# sampled_waits PASSED_OVER: two sampled waits of 100 us, which stand for 300 us and 100 us more; that
# many waits of 800 us without a stack; and one of 2 ms.
sampled_waits() {
	{
		printf '%s\n' '0 10 start 1 main' '1 10 call often' '2 10 sampled-stacks 400' '100 10 block 200 200 1 timer' \
			'300 10 return' '301 10 call seldom' '302 10 sampled-stacks 200' '400 10 block 500 500 1 timer' \
			'600 10 return' '601 10 no-stacks' '1000 10 block 3000 3000 1 timer'
		for ((at = 4000; at < 4000 + $1 * 1000; at += 1000)); do
			echo "$at 10 block $((at + 800)) $((at + 800)) 1 timer"
		done
		echo "$at 10 end"
	} | scene iptbpf.data samples
	iptbpf report -q --format=folded --weight=blocked | sed 's/.*;//' | xargs
}

@test "short waits without a stack are shared among the sampled ones, and a long one is not" {
	assert_equal "$(sampled_waits 1)" "[incomplete stack] 2000000 often 700000 seldom 300000"
	run -0 iptbpf report --weight=blocked
	assert_contains "${lines[0]}" ", 33% of the blocked time with whole stacks."
	assert_equal "${lines[1]}" \
		"Of 3.00 ms of blocked time, 66.7% has no stack, and 26.7% is placed by a sample of the waits."
}

@test "a few sampled waits do not speak for far more time than their weights allow" {
	assert_equal "$(sampled_waits 100)" "[incomplete stack] 77200000 often 3700000 seldom 1300000"
}

@test "a wait without a stack belongs to its own CPU" {
	printf '%s\n' '0 10 start 1 main' '1 10 no-stacks' '1000 10 preempt 1300 1' '2000 10 end' |
		scene iptbpf.data samples
	assert_equal "$(iptbpf report --format=folded --weight=runnable --cpu-id=1)" "scene;[incomplete stack] 300000"
	assert_equal "$(iptbpf report -q --format=folded --weight=runnable --cpu-id=0)" ""
}

@test "--time takes bare seconds as offsets at either end, alone or mixed" {
	samples() { summary_of iptbpf.data samples --time="$1"; }

	server_scene samples
	for range in {0.0015,100.0015,1.5ms,+0.0015}-; do
		assert_equal "$range $(samples "$range")" "$range 4"
		assert_equal "$(iptbpf decode --format=sideband --time="$range" | grep -c 'sample.*timer')" 4
	done
	for range in -{0.0065,100.0065,6.5ms} 99.9-100.0065; do
		assert_equal "$range $(samples "$range")" "$range 3"
	done
	for range in {0.0015,1.5ms}-{0.0065,100.0065,6.5ms} 100.0015-{100.0065,6.5ms}; do
		assert_equal "$range $(samples "$range")" "$range 2"
	done
	assert_equal "$(samples 99.9-)" 5
	assert_contains "$(iptbpf report --time=0.5- 2>&1)" "offsets from 0 to 9.60 ms"
	assert_contains "$(iptbpf report --time=1-2ms 2>&1)" "--time ends before it begins"
	printf '%s\n' '1 10 start 0 main' '90000000 10 end' | scene long samples
	assert_contains "$(iptbpf report long --time=60- 2>&1)" "to count from the trace's start, give a unit"
}

@test "every filter narrows a report from samples" {
	folded() { iptbpf report --format=folded "$@" | paste -sd,; }

	server_scene samples
	assert_equal "$(folded --tid=10 --time=6.5ms-)" "server;main;serve;handle;checksum 2"
	assert_equal "$(folded --function=handle)" "server;handle;checksum 3"
	assert_equal "$(folded --cpu-id=2 --time=-1.5ms)" "flusher;worker;flush 1"
	assert_equal "$(folded --tid=10 --min-duration=4ms)" "server;main;serve;handle 3"
}

@test "a filter that matches nothing is pointed out" {
	server_scene
	assert_contains "$(iptbpf report --function=nothing 2>&1)" "no call of 'nothing'"
	assert_contains "$(iptbpf report --pid=77 2>&1)" "no thread matches"
	assert_contains "$(iptbpf report --cpu-id=9 2>&1)" "nothing is known to have run"
	assert_contains "$(iptbpf report --time=5s-6s 2>&1)" "offsets from 0 to 9.60 ms"
}

@test "the flame graph is XML, with widths in proportion" {
	width_of() { xmllint --xpath "string(//*[*[1][starts-with(., '$1')]]/*[2]/@width)" out.svg; }

	server_scene samples
	iptbpf report --format=svg -o out.svg
	assert_equal "$(svg_frames out.svg | paste -sd,)" \
		"all,flusher,[incomplete stack],flush,worker,flush,server,main,serve,handle,checksum"
	assert_equal "$(width_of all) $(width_of checksum)" "1180.000 708.000"
}

@test "pprof's schema reads the profile" {
	server_scene
	iptbpf report --format=pprof --function=lock
	read_pprof iptbpf.data/profile.pb.gz profile
	assert_equal "$(sed -n 's/^ *value: //p' profile | paste -sd' ')" "200000 500000 4000000 4700000 2"
	assert_contains "$(<profile)" 'string_table: "lock"'
}

@test "hostile names stay text in every output" {
	name=$'<a href="x">&\'; b\e[31m\xff]]>'
	shown='<a href="x">&'\''; b\x1b[31m\xff]]>'
	printf '%s\n' '1 10 start 0 main' '1 10 name t;\n<"' "2 10 call $name" '500 10 sample' '900 10 return' \
		'901 10 end' | scene 'my <data>'
	cd 'my <data>'
	assert_equal "$(iptbpf report --format=json . | jq -r '.functions[0].name')" "$shown"
	assert_equal "$(iptbpf report --format=folded --from=samples .)" \
		't\x3b\x0a<";main;'"${shown/;/\\x3b} 1"
	iptbpf report --format=svg "$PWD" -o out.svg
	assert_equal "$(svg_frames out.svg | sed -n 4p)" "$shown"
	for view in "report -f table" "decode -f "{calls,insns,sideband,packets}; do
		# shellcheck disable=SC2086
		iptbpf $view . -o out.txt
		[[ -s out.txt ]]
		assert_equal "$(LC_ALL=C must tr -d '\n -~' <out.txt)" ""
	done
	require_perfetto
	iptbpf decode .
	assert_equal "$(must perfetto-query timeline.fxt "select name from slice where depth = 1")" "$shown"
}

@test "every view of a stepped recording says that its times are not real" {
	server_scene stepped
	for view in "report -f "{table,json,waits,folded,svg,pprof} "decode -f "{timeline,calls,insns,packets,sideband,summary}; do
		# shellcheck disable=SC2086
		assert_contains "$(iptbpf $view 2>&1)" "times are not real"
	done
	assert_equal "$(iptbpf report --format=json | jq -r '.functions[0].name')" handle
	assert_equal "$(row_of lock .blocked_ns)" 0
}

@test "a map in /tmp names code only if a trusted user owns it" {
	require_root
	[[ ! -e /tmp/perf-590.map ]] || skip "/tmp/perf-590.map is in use"
	printf '%s\n' '1 590 start 0 jitted' '2 590 sample' '3 590 end' | scene iptbpf.data samples
	live_map=/tmp/perf-590.map
	mv iptbpf.data/images/perf-590.map $live_map
	assert_equal "$(iptbpf report --format=folded)" "scene;jitted 1"
	chown 65534 $live_map
	run -0 --separate-stderr "$IPTBPF" report --format=folded
	assert_equal "$output" "scene;[JIT code] 1"
	assert_contains "$stderr" "perf-590.map, since it belongs to another user (uid 65534)"
	assert_equal "$(SUDO_UID=65534 iptbpf report --format=folded)" "scene;jitted 1"
	install -D $live_map trusted/perf-590.map
	assert_equal "$(iptbpf report --format=folded --symfs trusted 2>&1)" "scene;jitted 1"
	chown 65534 iptbpf.data/trace.fxt
	assert_equal "$(iptbpf report --format=folded)" "scene;jitted 1"
}
