#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# `iptbpf list`, against binutils.

load ../support/helpers

NAMES=$WORKLOADS/trigger-names

# notes_of FILE: each USDT note's name, address and arguments.
notes_of() {
	readelf -n "$1" | awk -v OFS='\t' '
		$1 == "Provider:" { provider = $2 }
		$1 == "Name:" { name = $2 }
		$1 == "Location:" { address = $2; sub(/^0x0*/, "0x", address); sub(/,/, "", address) }
		sub(/^ *Arguments: */, "") { print "usdt:" provider ":" name, address, $0 ? $0 : "no arguments" }' |
		sort
}

@test "the functions are those that nm shows, without cold parts" {
	run -0 "$IPTBPF" list --long "$NAMES"
	assert_equal "$(grep -v ^usdt: <<<"$output" | cut -f2 | sort -u)" \
		"$(nm "$NAMES" | awk '$2 ~ /^[tTW]$/ && $3 !~ /\.cold|data_start|stapsdt/ {
			sub(/^0*/, "0x", $1); print $1 }' | sort -u)"
	assert_contains "$output" $'\napp::Codec<char const*>::parse(char const*, int)\t0x'
}

@test "the USDT probes are those that readelf shows" {
	for file in "$NAMES" "$NAMES-stripped" /usr/bin/python3; do
		assert_equal "$("$IPTBPF" list --long "$file" 'usdt:*' | cut -f1-3 | sort)" "$(notes_of "$file")"
	done
	assert_equal "$("$IPTBPF" list "$NAMES" 'usdt:shop:order*')" \
		$'usdt:shop:order__done\nusdt:shop:order__start'
}

@test "a glob is compared with names, and not with their parameters" {
	assert_equal "$("$IPTBPF" list "$NAMES" 'step_[rw]*')" $'step_read\nstep_write'
	assert_equal "$("$IPTBPF" list "$NAMES" 'app::scale(*)')" $'app::scale(char const*)\napp::scale(int)'
	assert_equal "$("$IPTBPF" list "$NAMES" 'app::scale(char const *)')" 'app::scale(char const*)'
	assert_equal "$("$IPTBPF" list "$NAMES" '*Codec::p?rse' | wc -l)" 2
	assert_equal "$("$IPTBPF" list "$NAMES" 'order*')" $'usdt:shop:order__done\nusdt:shop:order__start'
	assert_refused 1 "nothing matches '*char const*'" "$IPTBPF" list "$NAMES" '*char const*'
}

@test "a USDT probe is found as DTrace and bpftrace write it" {
	for spec in usdt:shop:order-start usdt:order__start " USDT:shop:order__start " \
		"usdt:$NAMES:shop:order__start" "usdt:$NAMES:order__start" usdt:shop:order__start@trigger-names; do
		assert_equal "$("$IPTBPF" list "$NAMES" "$spec")" usdt:shop:order__start
	done
}

@test "a process's functions come with their files, which links name too" {
	cp "$NAMES" real-name
	ln -s real-name link-name
	start_target ./link-name
	assert_equal "$("$IPTBPF" list -p "$target" usleep)" usleep@libc.so.6
	assert_equal "$("$IPTBPF" list -p "$target" 'step_r*@link-name')" step_read@real-name
	assert_every_line '@libc\.so\.6$' "$IPTBPF" list -p "$target" @libc
	assert_refused 1 "no file is named 'libnone'" "$IPTBPF" list -p "$target" @libnone
}

@test "what cannot be listed is explained" {
	echo text >plain
	assert_refused 2 "give -p PID or a file" "$IPTBPF" list
	assert_refused 2 "put the glob in quotes" "$IPTBPF" list "$NAMES" one two
	assert_refused 2 "lacks its module" "$IPTBPF" list "$NAMES" 0x1234
	assert_refused 1 "plain is no ELF file" "$IPTBPF" list plain
	assert_refused 1 "cannot open absent" "$IPTBPF" list absent
	assert_refused 1 "there is no process" "$IPTBPF" list -p 2147483647
	assert_refused 1 "did you mean step_read" "$IPTBPF" list "$NAMES" step_reed
}
