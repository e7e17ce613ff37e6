#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# The CR3 that BPF works out is the one that the CPU runs on.

load ../support/lab

record_with_pip() {
	cp /sys/devices/system/cpu/vulnerabilities/meltdown .
	echo 1 >/proc/sys/kernel/kptr_restrict
	head -1 /proc/vmallocinfo >first_vmalloc
	ptsim_set pip 1
	start_target "$WORKLOADS/counts" fork 3
	start_recorder record --no-decode --pt=on -F 0 -p "$target"
	release_target
	wait "$recorder"
}

# assert_cr3_matches USER_HALF: the process that was there before, its child, and the child's exec.
assert_cr3_matches() {
	local kind value mask

	assert_contains "$(<first_vmalloc)" 0xffff
	refute_contains "$(<first_vmalloc)" 0xffffc90000000000 # where it lies without KASLR
	mask=$(records_of iptbpf.data start | field_of cr3_mask)
	for kind in task fork exec; do
		value=$(records_of iptbpf.data "$kind" | grep -v bystander=1 | grep 'comm="counts"' |
			field_of cr3 | sort -u)
		assert_equal $(((value | $1) & mask)) $((value))
		echo $((value | $1))
	done | sort -u >recorded
	"$IPTBPF" decode --format=packets iptbpf.data | sed -n 's|.* pip *||p' |
		while read -r value; do echo $((0x$value)); done | sort -u >traced
	assert_equal "$(wc -l <recorded)" 3
	diff recorded traced
	assert_intact iptbpf.data
}

# bats test_tags=each-kernel
@test "CR3 equals the PIP packets, with KASLR" {
	lab_only "hardware gives no PIP in user mode"
	in_lab record_with_pip
	refute_contains "$(<meltdown)" PTI
	assert_cr3_matches 0
}

@test "CR3 names the PIP packets' address space, with KASLR and page-table isolation" {
	lab_only "hardware gives no PIP in user mode"
	LAB_BOOT='mitigations=auto pti=on' in_lab record_with_pip
	assert_contains "$(<meltdown)" PTI
	assert_cr3_matches 0x1000
}
