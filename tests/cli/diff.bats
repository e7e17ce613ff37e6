#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# shellcheck disable=SC2154,SC2016 # bats sets $output and $stderr; $name is jq's.
# `iptbpf diff`, on scenes. One of their samples stands for a millisecond.

load ../support/helpers
load ../support/scenes

# work ROUNDS STEP...: a script in which main takes the steps in each round. A step is
# FUNCTION:MILLISECONDS of running, or FUNCTION:-MILLISECONDS of being blocked.
work() {
	awk -v rounds="$1" -v steps="${*:2}" 'BEGIN {
		print "0 10 start 0 main"
		count = split(steps, step, " ")
		for (round = 0; round < rounds; round++)
			for (i = 1; i <= count; i++) {
				split(step[i], part, ":")
				print now + 0, 10, "call", part[1]
				if (part[2] < 0)
					print now + 0, 10, "block", now - 1000 * part[2], now - 1000 * part[2], 0, "timer"
				for (ms = 0; ms < part[2]; ms++)
					print now + 1000 * ms + 500, 10, "sample"
				now += 1000 * (part[2] < 0 ? -part[2] : part[2])
				print now, 10, "return"
			}
		print now, 10, "end"
	}'
}

# change FUNCTION KEY [ARGUMENT...]: before and after, in milliseconds if they are times,
# and whether that is noise.
change() {
	"$IPTBPF" diff --format=json old new "${@:3}" | jq -r --arg name "$1" --arg key "$2" '
		(if $key | endswith("_ns") then 1e6 else 1 end) as $unit |
		.functions[] | select(.name == $name)[$key] |
		"\(.before / $unit | round) \(.after / $unit | round) \(.within_noise)"'
}

ranking() {
	"$IPTBPF" diff --format=json old new "$@" | jq -r '[.functions[].name] | join(" ")'
}

@test "the same work for three times as long is no change, unless totals are asked for" {
	work 100 parse:3 sort:1 lock:-6 | scene old samples
	work 300 parse:3 sort:1 lock:-6 | scene new samples
	assert_equal "$(change parse running_ns)" "900 900 true"
	assert_equal "$(change lock blocked_ns)" "1800 1800 false"
	assert_equal "$(change parse running_ns --per=run)" "300 900 false"
	assert_equal "$(change parse running_ns --time=0-500ms)" "150 150 true"
}

@test "the table ranks running and blocked changes together, and noise last" {
	work 100 parse:20 sort:1 hash:2 lock:-7 | scene old samples
	work 50 parse:19 sort:5 pack:1 lock:-5 | scene new samples
	assert_text "$("$IPTBPF" diff old new)" <<END
BEFORE  old: 3.00 s, 2,300 samples
AFTER   new: 1.50 s, 1,250 samples
BEFORE is scaled by 0.5 to AFTER's length; --per=run compares the totals.
Values are AFTER's, without callees. ~ marks a change within sampling noise.

RUNNING     CHANGE         BLOCKED   CHANGE        FUNCTION
 1.25 s   ~+100 ms    +9%   250 ms  -100 ms  -29%  [all]
 250 ms    +200 ms  +400%        -        -        sort  (perf-10.map)
      -          -          250 ms  -100 ms  -29%  lock  (perf-10.map)
      -    -100 ms   gone        -        -        hash  (perf-10.map)
50.0 ms   +50.0 ms    new        -        -        pack  (perf-10.map)
 950 ms  ~-50.0 ms    -5%        -        -        parse  (perf-10.map)
END
	assert_contains "$("$IPTBPF" diff -n 1 old new)" "... and 4 more"
	assert_equal "$(ranking --weight=blocked)" lock
}

@test "an exact change that is slight does not outrank larger noise" {
	work 1 parse:2000 lock:-1 | scene old samples
	work 1 parse:2050 lock:-2 | scene new samples
	assert_equal "$(ranking --per=run)" "parse lock"
}

@test "noise ends at three deviations of the two counts" {
	work 1 parse:100 | scene old samples
	work 1 parse:147 | scene new samples
	assert_equal "$(change parse running_ns --per=run)" "100 147 true"
	rm -r new
	work 1 parse:148 | scene new samples
	assert_equal "$(change parse running_ns --per=run)" "100 148 false"
}

@test "PT gives exact calls, and percentiles that are noise while the calls are few" {
	work 40 parse:2 sort:1 | scene old pt
	work 20 parse:4 sort:1 sort:1 | scene new pt
	assert_equal "$(change parse calls)" "40 20 false"
	assert_equal "$(change parse p50_ns)" "2 4 false"
	assert_equal "$(change parse p99_ns)" "2 4 true"
	assert_equal "$(change sort p50_ns)" "1 1 true"
	assert_equal "$(change parse running_ns --function=parse --per=call)" "40 80 false"
	assert_equal "$(ranking --sort=calls | cut -d' ' -f1)" parse
	assert_equal "$(ranking --sort=p50 | cut -d' ' -f1)" parse
}

@test "PT is compared with samples through its own samples, and stepping by instructions" {
	work 10 parse:2 | scene old pt
	work 10 parse:2 | scene new samples
	assert_equal "$("$IPTBPF" diff --format=json old new | jq -c '[.source, .functions[0].calls]')" '["samples",null]'
	assert_refused 1 "only PT in both inputs gives" "$IPTBPF" diff --sort=p99 old new
	work 10 parse:2 | scene stepped stepped
	assert_refused 1 "the first has stepped instructions, and the second running time" "$IPTBPF" diff stepped new
	rm -r old new
	mv stepped old
	work 30 parse:2 | scene new stepped
	assert_equal "$(change parse instructions)" "20 60 false"
	refute_line 'RUNNING|P50' "$IPTBPF" diff old new
	assert_refused 1 "needs real lengths" "$IPTBPF" diff --per=second old new
}

# session FOLDER MILLISECONDS SNAPSHOTS DURATIONS...: each slow call is blocked for that long.
session() {
	local script

	script=$(work 1 "query:-$2" | sed '$d')
	{ echo "$script" && printf "$(($2 * 1000)) 10 %s\n" "${@:4}" 'calls 1000 5 query' end; } |
		scene "$1" samples circular
	for ((i = 1; i <= $3; i++)); do
		printf '%s\n' "$script" "$(($2 * 1000)) 10 "{'slow 0 query',end} |
			sed "s/ 10 / $((i * 10)) /" | scene "$1/snapshot-$i" samples circular
	done
}

@test "sessions compare their triggers' percentiles, and their slow calls per call" {
	session old 10 1 'durations 100 980' 'durations 2000 20'
	session new 30 3 'durations 100 900' 'durations 8000 100'
	assert_text "$("$IPTBPF" diff old new | grep -A3 '^All calls')" <<END
All calls of query: 1,000 before, 1,000 after
  p50     100 us ->  100 us          0  +0%
  p99    2.00 ms -> 8.00 ms   +6.00 ms  +300%
  p99.9  2.00 ms -> 8.00 ms  ~+6.00 ms  +300%
END
	assert_equal "$(change query blocked_ns --slow-calls)" "30 90 false"
	"$IPTBPF" pack old -o old.tar.gz
	rm -r old
	mv old.tar.gz old
	assert_equal "$(change query blocked_ns --slow-calls)" "30 90 false"
}

@test "the times before tracing and after the target's exit are no part of the length" {
	require_root
	"$IPTBPF" record -q --name "diff-$$" --no-decode --pt=off -o old -- true
	began=$(records_of old restart | cut -d' ' -f1 | tr -d .)
	ended=$(records_of old exit | cut -d' ' -f1 | tr -d .)
	assert_equal "$("$IPTBPF" diff --format=json old old | jq .after.length_ns)" $((ended - began))
}

@test "two perf.data files are compared by their event, if that is the same" {
	perf record -q -N --no-bpf-event --all-user -o old -e page-faults -c 1 -- "$WORKLOADS/counts" fib 1 ||
		skip "perf may not record here"
	perf record -q -N --no-bpf-event --all-user -o other -e minor-faults -c 1 -- "$WORKLOADS/counts" fib 1
	faults=$(summary_of old 'events[0].period')
	assert_equal "$("$IPTBPF" diff --format=json old old | jq -c '.all | [.events.after, .events.change, .running_ns]')" \
		"[$faults,0,null]"
	assert_refused 1 "the first has page-faults" "$IPTBPF" diff old other
}

@test "a filter that matches nothing in one input says in which" {
	work 1 parse:2 | scene old samples
	work 1 sort:2 | scene new samples
	assert_contains "$("$IPTBPF" diff --function=sort old new 2>&1)" "in BEFORE, no call of 'sort'"
	assert_contains "$("$IPTBPF" diff --function=parse old new 2>&1)" "in AFTER, no call of 'parse'"
}

@test "what one input lost is said" {
	work 10 parse:2 | scene old samples
	work 10 parse:2 | sed '$i 20000 10 lose 7 19000' | scene new samples
	assert_contains "$("$IPTBPF" diff old new)" "AFTER has 7 lost records"
}

# frame NAME ATTRIBUTE
frame() {
	xmllint --xpath "string(//*[*[1][starts-with(., '$1')]]/*[2]/@$2)" change.svg
}

@test "the flame graph has the paths of both, red for growth, blue for loss and grey for noise" {
	work 100 parse:5 'a<b&c:1' hash:4 | scene old samples
	work 200 parse:5 'a<b&c:5' | scene new samples
	"$IPTBPF" diff --format=svg -o change.svg old new
	assert_equal "$(frame parse fill) $(frame parse width)" "#d9dce1 590.000"
	assert_equal "$(frame 'a<b&c' fill) $(frame 'a<b&c' width)" "#ff7272 354.000"
	assert_equal "$(frame hash fill) $(frame hash width)" "#6473ff 236.000"
	assert_contains "$(<change.svg)" "800 ms before, 0 ns after: -800 ms, gone"
}

@test "a function is matched across builds that have other names and addresses" {
	for name in old new; do
		printf '%s\n' "void padding(void) { __asm__(\".skip ${#name}$([[ $name == old ]] || echo 00)\"); }" \
			'void shared(void) {}' 'void _start(void) { shared(); __asm__("syscall" :: "a"(60), "D"(0)); }' |
			cc -x c -static -nostdlib -o "app-$name" -
		"$IPTBPF" record -q --name "diff-$$" --no-decode --pt=step -o "$name" -- "./app-$name"
	done
	assert_equal "$(change shared calls)" "1 1 false"
	"$IPTBPF" diff --format=svg -o change.svg old new
	refute_line 'app-old|fill="#(ff|....ff)' cat change.svg
}

@test "wrong usage and bad inputs are refused, and no input is overwritten" {
	work 1 parse:2 | scene old samples
	cp -r old new
	assert_refused 2 "needs two inputs" "$IPTBPF" diff old
	assert_refused 2 "third input" "$IPTBPF" diff old new old
	assert_refused 2 "--per cannot be 'minute'" "$IPTBPF" diff --per=minute old new
	assert_refused 1 "cannot read absent" "$IPTBPF" diff absent new -o out
	assert_refused 1 "found no call to count in old" "$IPTBPF" diff --per=call old new -o out
	assert_refused 1 "show it as new or gone" "$IPTBPF" diff --min-duration=1ms old new
	for part in {old,new}/{trace.fxt,images/added}; do
		assert_refused 1 "is the input" "$IPTBPF" diff -f table old new -o "$part"
	done
	run -0 "$IPTBPF" diff old new -o change.svg
	assert_contains "$output" "as in 'iptbpf diff --format=svg'"
	[[ ! -e out ]]
	cmp old/trace.fxt new/trace.fxt
}
