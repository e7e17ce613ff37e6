# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash disable=SC2034,SC2154 # Variables pass to and from the other files.
# An arm64 guest, which runs Debian's arm64 programs. amd64.bash explains the functions.

MACHINE_QEMU_PACKAGE=qemu-system-arm
MACHINE_QEMU=qemu-system-aarch64
MACHINE_LIBRARIES=/usr/lib/aarch64-linux-gnu
MACHINE_FILES=("$MACHINE_LIBRARIES/libgcc_s.so.1" /usr/lib/ld-linux-aarch64.so.1)

machine_root() {
	# shellcheck disable=SC2086 # several names
	"$LAB_ROOT/../../packaging/sysroot" arm64 build \
		bash busybox-static coreutils util-linux bpftool python3 libstdc++6 ${LAB_PACKAGES:-}
}

machine_libraries() {
	local file needed

	mapfile -t needed < <(for file; do files_source "$file"; done |
		{ xargs -d '\n' readelf -d 2>/dev/null || true; } |
		sed -n "s|.*(NEEDED).*\[\(.*\)\]|$MACHINE_LIBRARIES/\1|p" | sort -u)
	((${#needed[@]})) || return 0
	for file in "${needed[@]}"; do [[ ! -e $files_root$file ]] || echo "$file"; done
	machine_libraries "${needed[@]}"
}

# The CPU signs return addresses, with an algorithm that is quick to emulate.
machine_describe() {
	machine_options=(-M 'virt,gic-version=3' -cpu 'max,pauth-impdef=on,sve=off,sme=off'
		-global virtio-blk-pci.romfile=)
	machine_arguments="console=ttyAMA0 lab_line=/dev/ttyAMA1"
}
