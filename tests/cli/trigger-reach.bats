#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# shellcheck disable=SC2154 # bats and the helpers set output, stderr, target and recorder.
# shellcheck disable=SC2016 # inner shells expand their own variables
# Probes are in place before the code can run, and only once: behind wrappers, in plugins, in children.

load ../support/helpers
load ../support/probes
load ../support/snapshots

setup() {
	require_root
	common_setup
}

# counts FUNCTION CALLS COMMAND...: exactly so many are timed, and nothing is lost.
counts() {
	run -0 "$IPTBPF" record --pt=off --no-decode --trigger "$1" --slower-than 1h -- "${@:3}"
	assert_equal "$(records_of iptbpf.data calls | field_of timed)" "$2"
	assert_contains "$output" "nothing lost"
}

@test "behind a wrapper, the calls of a program's first moment are counted" {
	mkdir 'my bin'
	cp "$WORKLOADS/trigger-shapes" 'my bin/shapes'
	printf '#!/bin/sh\n"$(dirname "$0")/shapes" "$1"\n' >'my bin/run'
	chmod +x 'my bin/run'
	counts cloned 110 timeout 60 'my bin/shapes' cloned
	counts forwarding 110 env A=b taskset -c 0 'my bin/run' forwarding
	PATH="$PWD/my bin:$PATH" counts cloned 220 sh -c 'shapes cloned; exec shapes cloned'
}

@test "a program that a wrapper names and never runs is not taken for loaded" {
	run -1 "$IPTBPF" record --pt=off --trigger cloned -- ls "$WORKLOADS/trigger-shapes"
	assert_contains "$output" "nothing that the target loaded has a function 'cloned'"
}

@test "a plugin's calls are counted from its first, and in each child" {
	cp "$WORKLOADS/trigger-reach.so" plugin.so
	counts reached 2100 "$WORKLOADS/trigger-reach" plugin ./plugin.so
}

@test "a child of vfork counts each call once" {
	run -0 "$IPTBPF" record --pt=off --no-decode --trigger getpgrp@libc --slower-than 1h \
		-- "$WORKLOADS/trigger-reach" vfork
	assert_contains "$output" "10 calls of getpgrp"
	refute_contains "$output" "did not return"
}

@test "a late probe after an indirect call does not time another function" {
	run -0 "$IPTBPF" record --pt=off --no-decode --trigger passing --slower-than 1h \
		-- "$WORKLOADS/trigger-reach" indirect
	assert_contains "$output" "0 calls of passing"
	assert_contains "$output" "1 untimed call of passing may have returned unseen"
}

@test "a library's function that ends in a tail call is timed from its first call through the GOT" {
	echo 'int getppid(void); int passing(void) { return getppid(); }' |
		gcc -O2 -shared -fPIC -xc - -o passing.so
	echo 'int passing(void); int main(void) { return passing() != passing(); }' |
		gcc -O2 -fno-plt -xc - -xnone ./passing.so -o caller
	counts passing 2 ./caller
}

@test "three hundred processes of one program share their probes" {
	cp "$WORKLOADS/trigger-reach" crowd
	start_target ./crowd crowd 300
	start_recorder record --pt=off --no-decode -p "$target" --with-children --trigger passed_to \
		--slower-than 1h 2>log
	assert_between "$(find "/proc/$recorder/fd" -lname '*bpf*link*' | wc -l)" 2 30
	release_target
	wait "$recorder"
	assert_contains "$(<log)" "300 calls of passed_to"
}

@test "beside others that run its program, a server's children are counted or owned up to" {
	cp "$WORKLOADS/trigger-reach" server
	mkfifo never
	GATE=$PWD/never spawn ./server crowd 0
	start_target ./server serve
	start_recorder record --pt=off --no-decode -p "$target" --with-children --trigger passed_to \
		--slower-than 1h 2>log
	release_target
	wait "$recorder"
	assert_contains "$(<log)" "20 forked processes ran for a moment before being probed"
	assert_between "$(records_of iptbpf.data calls | field_of timed)" 1 21
}

@test "a function is found in the last of 1,100 libraries" {
	for hundred in {0..10}; do
		tee "lib$hundred"-{1..100}.so <"$WORKLOADS/trigger-plugin.so" >/dev/null
	done
	cp "$WORKLOADS/trigger-reach.so" last.so
	# Libraries are mapped downwards, so the first is listed last.
	LD_PRELOAD=$(echo ./last.so ./lib*.so) start_target "$WORKLOADS/trigger-tricks"
	run -0 "$IPTBPF" record --pt=off --no-decode -p "$target" --trigger reached -d 10ms
	refute_contains "$output" "waiting for a library"
}

@test "a program is known to move its code however it calls the kernel" {
	for how in got syscall memfd wrapped; do
		counts work 300 "$WORKLOADS/trigger-mover-$how"
	done
}

@test "so is one whose code a library moves" {
	local library=$WORKLOADS/trigger-mover.so program=$WORKLOADS/trigger-mover-moved

	ASAN_OPTIONS=verify_asan_link_order=0 LD_PRELOAD=$library counts work 300 "$program"
	counts work 300 env "LD_PRELOAD=$library" "$program"
}

@test "the death of one that hides it is explained" {
	ulimit -c 0
	run -133 "$IPTBPF" record --pt=off --no-decode --trigger work -- "$WORKLOADS/trigger-mover-hidden"
	assert_contains "$output" "1 process died of SIGTRAP, perhaps by running a copy of the probed code"
}

@test "code that is loaded writable is counted" {
	printf '%s\n' '.globl _start; _start: call work; call work; mov $60, %eax; xor %edi, %edi; syscall' \
		'.type work, @function; work: nop; ret; .size work, 2' >writable.s
	gcc -nostdlib -static -Wl,-N writable.s -o writable
	counts work 2 ./writable
}

@test "a set-user-ID program that loses its hardware breakpoints is owned up to" {
	install -o 65534 -m 4755 "$WORKLOADS/trigger-mover" mover
	run -0 "$IPTBPF" record --pt=off --no-decode --trigger work --slower-than 1h -- ./mover
	assert_contains "$output" "work was without its probes"
}

@test "a program under Valgrind gets no probes, which would kill it" {
	# Only the name counts, so another wrapper stands in.
	ln -s "$(command -v taskset)" valgrind
	assert_refused 1 "valgrind runs a copy of the code" \
		"$IPTBPF" record --pt=off --trigger cloned -- ./valgrind -c 0 "$WORKLOADS/trigger-shapes" cloned
}

@test "a JIT compiler is not taken for a program that moves its code" {
	counts branchy 100 "$WORKLOADS/trigger-jit"
}

@test "the dots in a Rust name are not taken for a clone's" {
	counts _ZN4core3ptr12drop\$LT\$a..b17h0123456789abcdefE 100 "$WORKLOADS/trigger-jit"
	assert_contains "$output" "100 calls of core::ptr::drop<a::b"
}

@test "a Node.js that moves its code survives being started by a traced one" {
	if ! command -v node || ! grep -q MapStaticCodeToLargePages "$(command -v node)"; then
		skip "needs a Node.js with --use-largepages"
	fi
	run -0 --separate-stderr "$IPTBPF" record --pt=off --no-decode --trigger uv_run --slower-than 1h \
		-- node -e 'const child = require("child_process").spawnSync(process.execPath,
			["--use-largepages=on", "-e", "0"]); console.log(child.status, child.signal)'
	assert_equal "$output" "0 null"
}
