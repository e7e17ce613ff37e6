#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# shellcheck disable=SC2154 # The helpers set variables.
# --config, --filter and --kernel. fib(10) makes 177 calls, and fib(12) makes 465.

load ../support/puppets

configs() {
	start_puppets
	for name in "${@}"; do
		record_puppets --config "$name" -o "$name"
		order fib 12
		stop_recorder
	done
}

# packets_of RECORDING PACKET
packets_of() {
	"$IPTBPF" decode --format=packets "$1" >packets && grep -ciw "$2" packets
}

# bats test_tags=only:oldest
@test "--config reaches the hardware in either spelling" {
	lab_only "knows the model's caps"
	plain='mtc=off;cyc=off;retc=off' fine=cyc,mtc_period=0,psb_period=0
	in_lab configs "$plain" $fine
	assert_fib "$plain" 465
	assert_fib $fine 465
	assert_contains "$(records_of "$plain" pt_config)" "config=0x3002c01 "
	assert_contains "$(records_of $fine pt_config)" "config=0x2603 "
	assert_equal "$(packets_of "$plain" cyc) $(packets_of "$plain" mtc)" "0 0"
	assert_between "$(packets_of "$plain" tip)" 465 1000
	assert_between "$(packets_of $fine cyc)" 1 100000
	assert_between "$(packets_of $fine tip)" 1 464
}

# bats test_tags=only:newest
@test "what the PMU lacks is refused by name" {
	lab_only "knows the model's caps"
	assert_refused 1 "mtc-freq cannot be 2 on this CPU; it allows 0, 3, 6, 9" \
		in_lab "$IPTBPF" record --config mtc-freq=2 -- true
	assert_refused 1 "lacks ptw" in_lab "$IPTBPF" record --config ptw -- true
	assert_refused 1 "cannot trace the kernel" in_lab "$IPTBPF" record --kernel -- true
	assert_refused 1 "did you mean fib" in_lab "$IPTBPF" record --filter fibb -- "$WORKLOADS/counts"
}

by_cr3() {
	local cr3

	start_puppets
	record_puppets --pt=off -o first
	stop_recorder
	cr3=$(records_of first task | grep " pid=$target " | tail -1 | grep -o 'cr3=0x[0-9a-f]*')
	start_recorder system-wide --no-decode -F 0 --no-wait-stacks --config "cr3-match=${cr3#cr3=}"
	"$WORKLOADS/counts-static" fib 10
	order fib 12
	stop_recorder
}

# bats test_tags=only:oldest
@test "cr3-match selects the process that owns the CR3" {
	in_lab by_cr3
	assert_fib iptbpf.data 465
}

# assert_only_fib RECORDING CALLS ENTRIES: a call from outside the range may or may not count.
assert_only_fib() {
	assert_between "$(calls_of "$1" fib)" $(($2 - $3)) "$2"
	assert_equal "$(summary_of "$1" errors)" 0
	assert_between "$(summary_of "$1" instructions)" $((10 * $2)) $((20 * $2))
}

# bats test_tags=each-kernel
@test "--filter FUNCTION works for a command, and reaches its later threads" {
	in_lab "$IPTBPF" record --no-decode --filter fib -- "$WORKLOADS/counts" threads 12
	assert_only_fib iptbpf.data 1860 4
}

filter_running() {
	start_puppets
	start_recorder "$@" --no-decode -F 0 --no-wait-stacks -p "$target" --filter fib
	order spawn 1
	[[ $* != *thread* ]] || wait_until has_buffers 2
	order all 12
	stop_recorder
}

# bats test_tags=only:oldest
@test "--filter FUNCTION works for a running process, by thread and system-wide" {
	in_lab filter_running record --mode=thread -o threads
	assert_only_fib threads 465 1
	in_lab filter_running system-wide -o cpus
	assert_only_fib cpus 465 1
}

filter_libraries() {
	start_puppets
	record_puppets --filter libc -o loaded
	order fib 12
	order mark
	stop_recorder

	record_puppets --filter "$WORKLOADS/puppets.so" -o later
	order fib 12
	order load
	stop_recorder
}

# bats test_tags=only:newest
@test "--filter LIBRARY works whether it is loaded already or later" {
	in_lab filter_libraries
	assert_fib loaded 0
	assert_contains "$("$IPTBPF" decode --format=calls loaded)" getppid
	assert_fib later 177
}

# bats test_tags=only:newest
@test "address ranges work as --filter and as addr0" {
	read -r start size _ < <(nm -S "$WORKLOADS/counts-static" | grep ' fib$')
	in_lab "$IPTBPF" record --no-decode -o absolute --filter "0x$start/0x$size" \
		-- "$WORKLOADS/counts-static" fib 12
	assert_only_fib absolute 465 1

	read -r start size _ < <(nm -S "$WORKLOADS/counts" | grep ' fib$')
	in_lab "$IPTBPF" record --no-decode -o in_file \
		--config "addr0=enable;addr0-range=$WORKLOADS/counts,0x$start,$((0x$start + 0x$size))" \
		-- "$WORKLOADS/counts" fib 12
	assert_only_fib in_file 465 1
}

mark_among_other_work() {
	start_puppets
	record_puppets --circular --filter marker "$@"
	order mark
	order fib 17
	stop_recorder
}

# bats test_tags=only:oldest
@test "MTC packets fill a circular buffer outside the filter, so a filter slows them" {
	lab_only "knows the model's speed"
	in_lab mark_among_other_work -o fast --buffer-size=32K --config mtc_period=3
	assert_equal "$(calls_of fast marker)" 0
	assert_contains "$(records_of fast stream)" wrapped=1
	in_lab mark_among_other_work -o slow
	assert_contains "$(records_of slow pt_config)" "mtc_period=9 "
	assert_contains "$("$IPTBPF" decode --format=calls slow)" marker
}

stop_and_go_on() {
	start_puppets
	record_puppets --filter 'stop marker' 2>messages
	order fib 10
	order mark
	# Waiting for an order takes it off its CPU.
	wait_until has_state "$target" S
	order fib 12
	stop_recorder
}

@test "a stop range leaves a gap until the thread next runs, as the recorder says" {
	in_lab stop_and_go_on
	assert_contains "$(<messages)" "a stop range holds only until"
	assert_fib iptbpf.data $((177 + 465))
	assert_equal "$(summary_of iptbpf.data gaps) $(calls_of iptbpf.data getppid)" "1 0"
}

with_old_driver() {
	ptsim_set kernel_addresses_only 1
	start_puppets
	"$IPTBPF" "$@" --no-decode -d 100ms -p "$target" 2>&1
}

# bats test_tags=only:oldest
@test "a driver that refuses user addresses is named, with a way round" {
	lab_only "it changes the model"
	run -1 in_lab with_old_driver record --filter 0x1000-0x2000
	assert_contains "$output" "cannot filter by a user address such as 0x1000; with \`record\`, name a function"
	run -1 in_lab with_old_driver system-wide --filter fib
	assert_contains "$output" "all that whole CPUs are filtered by; use \`record\`"
	in_lab with_old_driver record --filter fib
}

# bats test_tags=each-kernel
@test "the kernel's image, a BPF program and a text patch match /proc/kcore" {
	program=${IPTBPF%/*}/tests/unit/pt_kernel_test
	LAB_BRING=$program run -0 in_lab "$program"
	assert_contains "$output" "OK ] follows_the_running_kernel"
	assert_contains "$output" "OK ] changes_that_overflow_the_ring_are_counted"
}
