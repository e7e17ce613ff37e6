#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# shellcheck disable=SC2154 # bats sets $stderr.
# Java and Node, first as they are, and then with the very flags that iptbpf prints.

load ../support/helpers

SCRIPT=$ROOT/tests/workloads/hot.js
# Each method keeps a frame of its own, and is compiled by the time that the program is warm.
JAVA=(-XX:-Inline -Xbatch -XX:+UseSerialGC -cp . Hot)

setup() {
	common_setup
	require_root
	export HOME=$PWD
}

teardown() {
	common_teardown
	[[ -z ${java:-} ]] || rm -f "/tmp/perf-$java.map"
}

start_warm() {
	spawn "$@" >printed
	target=$!
	wait_until grep -q warm printed
}

cpu_ticks() {
	cut -d' ' -f14 "/proc/$target/stat"
}

has_ticks() {
	(($(cpu_ticks) >= $1))
}

# Records $target for 0.3 s of its CPU time. The recorder's messages go to the file `messages`.
sample_target() {
	start_recorder record --pt=off --no-decode -p "$target" 2>messages
	wait_until has_ticks $(($(cpu_ticks) + 30))
	stop_recorder
}

# share_of REGEX: the percentage of the samples whose folded stack matches.
share_of() {
	"$IPTBPF" report --format=folded | REGEX=$1 awk '
		{ all += $NF } $0 ~ ENVIRON["REGEX"] { found += $NF } END { print int(100 * found / all) }'
}

# assert_nameless COMPILER: one row has its code, and the recorder and the report advise alike.
# Sets $advice.
assert_nameless() {
	advice=$(sed -n "s/^the JIT code of process $target ($1) has no names; //p" messages)
	run -0 "$IPTBPF" report --limit=0
	assert_contains "$output" "in $1; $advice."
	assert_equal "$(grep -cE 'JIT code]|anon]' <<<"$output")" 1
	assert_between "$(share_of 'JIT code] [0-9]+$')" 80 100
}

flags_in() {
	grep -oE ' -(XX:|-)[^ ;]+' <<<"$1" | xargs
}

@test "Java: the advised command names a running process, and the flags give whole stacks" {
	local whole='^[^;]*;_*clone3?;start_thread;.*;void Hot.outer.int.;void Hot.middle.int.;int Hot.leaf.int. '

	javac -d . "$ROOT/tests/workloads/Hot.java"
	start_warm java "${JAVA[@]}" 0
	java=$target
	sample_target
	assert_nameless HotSpot
	assert_contains "$advice" "run 'jcmd $target Compiler.perfmap'"
	jcmd "$target" Compiler.perfmap
	assert_between "$(share_of ';int Hot.leaf.int. [0-9]+$')" 80 100
	assert_contains "$("$IPTBPF" report)" "frame pointers; start java with -XX:+PreserveFramePointer."
	kill "$target"
	rm "/tmp/perf-$java.map"

	read -ra flags <<<"$(flags_in "$advice")"
	start_warm java "${flags[@]}" "${JAVA[@]}" 0
	java=$target
	start_recorder record --pt=off --no-decode -p "$target" 2>messages
	wait_until has_ticks $(($(cpu_ticks) + 50))
	kill "$target"
	wait "$recorder"
	rm "/tmp/perf-$java.map"
	assert_between "$(share_of "$whole")" 85 100
	refute_line 'JIT code' cat messages
	refute_line 'JIT code' "$IPTBPF" report
}

@test "Node: the flags that are advised give whole stacks with right names" {
	local function="(JS|LazyCompile|Function|InterpretedFunction):[~^+*]?"

	start_warm node "$SCRIPT" 0
	sample_target
	kill "$target"
	assert_nameless Node
	read -ra flags <<<"$(flags_in "$advice")"
	start_warm node "${flags[@]}" --no-turbo-inlining "$SCRIPT" 0
	sample_target
	rm "jit-$target.dump"
	assert_between "$(share_of "^node;_start;.*;${function}outer [^;]*hot.js:14[^;]*;${function}middle [^;]*;${function}leaf [^;]*hot.js:3")" 90 100
	# The loop of leaf() is on these lines.
	assert_every_line 'hot\.js:[56] +[^ ]*leaf ' sed -n '/^SHARE/{n;p}' <("$IPTBPF" report --by=line)
	refute_line 'JIT code' cat messages
}

# perf inject makes an ELF file of each function, with V8's builtins among them.
@test "Node: each function has the samples that perf inject --jit gives it" {
	perf record -q -N --no-bpf-event -k mono -e cpu-clock:u -F 5000 -- \
		node --perf-prof --interpreted-frames-native-stack "$SCRIPT" 100
	perf inject --jit -i perf.data -o injected.data
	perf script -i injected.data -F ip,sym,dso |
		sed -nE 's/^ *[0-9a-f]+ (.*) \(.*jitted-[0-9-]+\.so\)$/\1/p' |
		grep -vE '^(Builtin|BytecodeHandler):' | LC_ALL=C sort | uniq -c | sed 's/^ *//' >theirs
	"$IPTBPF" report --format=json --limit=0 perf.data | jq -r '.functions | sort_by(.name)[] |
		select(.module // "" | test("^jit-")) | "\(.self_samples) \(.name)"' |
		grep -vE ' (Builtin|BytecodeHandler):' >ours
	assert_contains "$(<theirs)" "leaf $SCRIPT:3"
	diff theirs ours
}
