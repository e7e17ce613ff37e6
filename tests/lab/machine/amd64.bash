# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash disable=SC2034 # The lab's other files read the variables.
# An amd64 guest. It runs the host's own programs.

MACHINE_QEMU_PACKAGE=qemu-system-x86
MACHINE_QEMU=qemu-system-x86_64
MACHINE_FILES=(/usr/lib/x86_64-linux-gnu/libgcc_s.so.1 /etc/ld.so.cache)

# The folder in which the guest's programs are sought before the host's.
machine_root() {
	echo
}

# machine_libraries FILE...: those that they need.
machine_libraries() {
	ldd "$@" 2>/dev/null | sed -n 's|^\t\(.* => \)\?\(/.*\) (0x.*|\2|p' || true
}

# The guest's TSC is the host's. Left to measure its rate on a busy host, a guest can be wrong by a
# factor of 50, and then every timeout in it expires. Linux gives twice the rate in MHz as BogoMIPS.
host_tsc_khz() {
	awk '$1 == "bogomips" { printf "%d", $3 * 500; exit }' /proc/cpuinfo
}

# guest_cpuid MODEL: by this, module/profile.c knows which CPU's PT to model.
guest_cpuid() {
	case $1 in
	emeraldrapids) echo family=6,model=207,stepping=2 ;;
	skylake) echo family=6,model=85,stepping=4 ;;
	broadwell) echo family=6,model=79,stepping=1 ;;
	*) die "'$1' is no model; name emeraldrapids, skylake or broadwell" ;;
	esac
}

# machine_describe KERNEL_ARGUMENTS MODEL: sets machine_options, for QEMU, and machine_arguments,
# for the kernel.
machine_describe() {
	local cpuid ibrs=

	cpuid=$(guest_cpuid "$2")
	# The emulator lacks IBRS, but can claim it, and then ignores the writes to its register.
	[[ " $1 " != *" spectre_v2=ibrs "* ]] || ibrs=,+spec-ctrl,x-force-features=on
	# perf records no PT unless the vendor is Intel.
	# Without RDRAND, getrandom() fails for the first minute, and malloc() takes another path.
	machine_options=(-M pc -cpu "Nehalem,vendor=GenuineIntel,$cpuid,+rdrand$ibrs")
	machine_arguments="console=ttyS0 no_timer_check tsc=reliable tsc_early_khz=$(host_tsc_khz)"
}
