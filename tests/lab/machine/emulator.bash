# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# QEMU from Debian's backports, unpacked in the cache. The installed package supplies its libraries
# and the BIOS.
#
# Debian 12's own QEMU 7.2 can keep a translation of the int3 that the kernel plants while it patches
# its code. The guest then dies, or spins, on a breakpoint that is no longer there.

EMULATOR_SUITE=bookworm-backports

# Sets $emulator to the command, and fetches QEMU if the cache lacks it.
emulator_prepare() {
	local suite=$LAB_CACHE/$EMULATOR_SUITE folder lock

	folder=$suite/$MACHINE_QEMU_PACKAGE
	mkdir -p "$suite"
	exec {lock}>"$suite/lock"
	flock "$lock"
	if [[ ! -d $folder ]]; then
		[[ ! ${LAB_OFFLINE:-} ]] || die "LAB_OFFLINE is set, but the cache lacks QEMU"
		echo "lab: fetching QEMU" >&2
		archive_refresh "$suite/apt" "$EMULATOR_SUITE"
		archive_unpack "$suite/apt" "$folder.new" "$MACHINE_QEMU_PACKAGE" qemu-system-data
		mv "$folder.new" "$folder"
	fi
	exec {lock}>&-
	# shellcheck disable=SC2034 # guest_boot runs it.
	emulator=("$folder/usr/bin/$MACHINE_QEMU" -L "$folder/usr/share/qemu")
}
