#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# shellcheck disable=SC2154 # bats sets $stderr.

load ../support/helpers
load ../support/must
load ../support/scenes

# Starting Perfetto is slow, so each test asks all its questions at once.
COMPLAINTS="select name, value from stats where severity != 'info' and value > 0"
START_US="(ts - 100000000000) / 1000"

query() {
	must perfetto-query iptbpf.data/timeline.fxt "$COMPLAINTS" "$@" | tr '\t' ' '
}

# slices CONDITION: the query for their start, duration, depth, category and name.
slices() {
	echo "select $START_US, dur / 1000, depth, category, slice.name from slice
		join thread_track on track_id = thread_track.id join thread using (utid)
		where $1 order by ts, depth"
}

@test "calls nest, and a wait lies inside the call that blocked" {
	require_perfetto
	server_scene
	iptbpf decode
	assert_text "$(query "$(slices "tid = 10 and category != 'mark'")" "$(slices "category = 'trigger'")" \
		"select key, display_value from slice join args using (arg_set_id) where name like 'blocked%' order by key" \
		"select $START_US, dur / 1000, cpu, end_state from sched join thread using (utid) where tid = 10" \
		"select $START_US, state from thread_state join thread using (utid) where tid = 10 and ts = 100005200000" \
		"select name, count(*) from perf_sample join stack_profile_callsite on callsite_id = stack_profile_callsite.id
			join stack_profile_frame on frame_id = stack_profile_frame.id group by name" \
		"select name from stack_profile_callsite join stack_profile_frame on frame_id = stack_profile_frame.id
			where depth = 0 order by name")" <<-EOF
			10 9590 0 call main
			20 9480 1 call serve
			100 100 2 call handle
			110 20 3 call parse
			1000 8000 2 call handle
			1010 40 3 call parse
			1100 4700 3 call lock
			1200 4000 4 wait blocked on futex_wait
			5200 500 4 wait runnable
			5800 3000 3 call checksum
			1000 8000 0 trigger slow call: handle
			kernel_stack __schedule < schedule < futex_wait < do_syscall_64
			user_stack lock < handle < serve < main
			woken_by flusher (tid 11)
			10 1190 0 S
			5700 3900 1 X
			5200 W
			checksum 3
			flush 2
			[incomplete stack]
			main
			worker
		EOF
}

@test "without PT, samples and waits make a flame chart that is marked as approximate" {
	require_perfetto
	server_scene samples
	iptbpf decode
	assert_text "$(query "$(slices "tid = 10 and category != 'mark'")" "$(slices "tid = 11")")" <<-EOF
		1200 7300 0 inferred [approximate: from samples]
		1200 7300 1 inferred main
		1200 7300 2 inferred serve
		1200 7300 3 inferred handle
		1200 4500 4 inferred lock
		1200 4000 5 wait blocked on futex_wait
		5200 500 5 wait runnable
		5700 2800 4 inferred checksum
		500 3500 0 inferred [approximate: from samples]
		500 1000 1 inferred worker
		500 1000 2 inferred flush
		1500 1000 1 inferred [incomplete stack]
		1500 1000 2 inferred flush
		3000 1000 1 inferred worker
		3000 1000 2 inferred flush
		3000 1000 3 wait runnable
		5200 0 0 wakeup wakes server (tid 10)
	EOF
}

@test "a frame of that chart ends where its thread ran for long without a sample" {
	require_perfetto
	printf '%s\n' "10 10 start 0 main" "1000 10 sample" "2000 10 sample" "9000 10 sample" \
		"9900 10 end" | scene iptbpf.data samples
	iptbpf decode
	assert_text "$(query "$(slices "depth = 1")")" <<-EOF
		500 2000 1 inferred main
		8500 1000 1 inferred main
	EOF
}

@test "filters cut calls, scheduling and samples alike" {
	require_perfetto
	server_scene
	iptbpf decode --function=handle --time=3ms-6.5ms --pid=10 --min-duration=600us
	assert_text "$(query "$(slices "tid < 100")" "select count(*) from perf_sample" \
		"select $START_US, dur / 1000 from sched join thread using (utid) where tid = 10")" <<-EOF
			3000 3500 0 ongoing handle
			3000 2800 1 ongoing lock
			3000 2200 2 wait blocked on futex_wait
			5200 0 0 wakeup wakes server (tid 10)
			5200 500 2 wait runnable
			5800 700 1 call checksum
			1
			5700 800
		EOF
}

@test "gaps, errors, pauses and lost records are drawn with their cause" {
	require_perfetto
	scene iptbpf.data <<-EOF
		10 10 start 0 main
		20 10 call work
		30 10 gap 50
		60 10 return
		70 10 garbage
		80 10 pause
		90 10 resume
		95 10 lose 7 85
		99 10 end
	EOF
	iptbpf decode
	assert_text "$(query "$(slices "category in ('gap', 'pause', 'loss')")" \
		"select count(*) from slice where category = 'error' and name like 'decode error: _%'" \
		"select count(*) from slice where dur < 0 or (name = 'work' and ts < 100000040000 and ts + dur > 100000040000)")" <<-EOF
			30 20 0 gap gap: buffer full
			80 10 0 pause paused: target stopped
			85 10 0 loss lost: 7 sample records
			1
			0
		EOF
}

@test "too many calls are cut to the longest, and too deep ones are named" {
	require_perfetto
	{
		echo 1 10 start 0 main
		for i in {1..100}; do printf '%s\n' "$((i * 200)) 10 call f" "$((i * 201)) 10 return"; done
		printf '30000 10 call deep\n%.0s' {1..300}
		echo 40000 10 end
	} | scene iptbpf.data
	run -0 --separate-stderr "$IPTBPF" decode --max-slices=260
	assert_contains "$stderr" "leaves out those under 91.0 us; to see a part in full: iptbpf decode iptbpf.data --time="
	assert_contains "$stderr" "leaves out 51 calls that nest deeper than 250"
	assert_text "$(query "select name, count(*), min(dur) from slice where category = 'call' group by name")" <<-EOF
		deep 249 10000000
		f 10 91000
		main 1 39999000
	EOF
}

@test "calls that the workers have listed are drawn as any others" {
	awk 'BEGIN {
		print ++now, "10 start 0 main"
		for (i = 1; i <= 4000; i++) {
			now += i * i % 7 % 3
			if (i % 900 == 0) {
				print now + 1, 10, i == 1800 ? "gap " now + 500 : "preempt " now + 500 " 0"
				now += 501
			} else if (depth && (i < 3000 || i > 3300) && i * i % 11 % 2) {
				print now, "10 return"
				depth--
			} else {
				print now, "10 call f" i % 5 + int(i / 1000) * 5
				depth++
			}
		}
		print ++now, "10 end"
	}' | scene iptbpf.data
	# A trace this small is listed only with --max-slices.
	iptbpf decode -o single.fxt
	iptbpf decode --max-slices=100000 -o listed.fxt
	cmp single.fxt listed.fxt
	run -0 --separate-stderr "$IPTBPF" decode --max-slices=500 -o listed.fxt
	assert_contains "$stderr" "leaves out those under 2.10 us"
	assert_contains "$stderr" "nest deeper than 250"
	iptbpf decode --min-duration=2.1us -o single.fxt
	cmp single.fxt listed.fxt
}

@test "more names and threads than FXT has slots keep their own" {
	require_perfetto
	awk 'BEGIN {
		for (tid = 10; tid < 310; tid++) print 1, tid, "start", tid, "main"
		for (i = 0; i < 34000; i++) {
			print 2 * i + 2, 10 + i % 300, "call f" i % 33000
			print 2 * i + 3, 10 + i % 300, "return"
		}
		for (tid = 10; tid < 310; tid++) print 70000, tid, "end"
	}' | scene iptbpf.data
	iptbpf decode -o iptbpf.data/timeline.fxt.gz
	gunzip iptbpf.data/timeline.fxt.gz
	number="(($START_US - 2) / 2)"
	assert_equal "$(query "select count(*) from slice where dur = 1000 and name = 'f' || ($number % 33000)" \
		"select count(*) from (select track_id, min($number % 300) low, max($number % 300) high
			from slice where dur = 1000 group by track_id)
		join thread_track on track_id = thread_track.id join thread using (utid)
		where low = high and tid = 10 + low")" $'34000\n300'
}

@test "a frame that is no function keeps its name when it takes the slot of another such" {
	require_perfetto
	awk 'function put_cut_threads(first) {
		for (tid = first; tid < first + 100; tid++)
			printf "1 %d start %d main\n1000 %d cut-sample\n2000 %d end\n", tid, tid, tid, tid
	}
	BEGIN {
		put_cut_threads(10)
		print "1 110 start 110 main"
		for (i = 1; i <= 32600; i++)
			printf "%d000 110 call f%d\n%d001 110 sample\n%d002 110 return\n", i, i, i, i
		print i "000 110 end"
		put_cut_threads(111)
	}' | scene iptbpf.data samples
	iptbpf decode
	assert_text "$(query "select name, count(*) from slice where name like '[%' group by name")" <<-EOF
		[approximate: from samples] 201
		[incomplete stack] 200
	EOF
}
