# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# Debian's kernels, unpacked in a cache and never installed, and the lab's module built for them.

# kernel_fetch SERIES FOLDER: the newest cloud kernel of the series. The archive keeps more images
# than headers, so the headers choose the version.
kernel_fetch() {
	local headers parts deb

	headers=$(apt-cache pkgnames "linux-headers-$1." | grep -- '-cloud-amd64$' | sort -V | tail -1) ||
		die "apt knows no Linux $1 cloud kernel; run 'apt-get update', or choose another series"
	mapfile -t parts < <(apt-cache depends "$headers" |
		awk '/Depends: linux-(kbuild|headers)/ { print $2 }')
	echo "lab: fetching ${headers/headers/image}" >&2
	rm -rf "$2"
	mkdir -p "$2/debs"
	(cd "$2/debs" && apt-get -qq download "$headers" "${headers/headers/image}" "${parts[@]}") \
		2>"$2/apt.log" || die "cannot download $headers; try 'apt-get update': $(<"$2/apt.log")"
	for deb in "$2"/debs/*.deb; do dpkg -x "$deb" "$2/root"; done
	rm -r "$2/debs"
	echo "${headers#linux-headers-}" >"$2/release"
}

# kernel_build_module FOLDER OUTPUT
kernel_build_module() {
	local headers
	local work=$1/module

	headers=$1/root/usr/src/linux-headers-$(<"$1/release")
	# The packaged Makefile names /usr/src.
	echo "include ${headers%-cloud-amd64}-common/Makefile" >"$headers/Makefile"
	rm -rf "$work"
	cp -r "$LAB_ROOT/module" "$work"
	# Without module BTF the build needs no pahole. Our own make's variables must not reach it.
	env -i PATH="$PATH" make -s -j"$(nproc)" -C "$headers" M="$work" \
		CONFIG_DEBUG_INFO_BTF_MODULES= modules >&2
	strip -g -o "$2" "$work/ptsim.ko"
}

# kernel_prepare SERIES: sets kernel_image and kernel_modules, the latter in the order of loading.
# shellcheck disable=SC2034
kernel_prepare() {
	local folder=${LAB_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/iptbpf-lab}/$1
	local ptsim name lock

	ptsim=$folder/ptsim-$(cat "$LAB_ROOT"/module/* | sha256sum | cut -c-16).ko
	mkdir -p "$folder"
	exec {lock}>"$folder.lock"
	flock "$lock"
	[[ -s $folder/release ]] || kernel_fetch "$1" "$folder"
	[[ -s $ptsim ]] || kernel_build_module "$folder" "$ptsim"
	exec {lock}>&-

	kernel_image=$folder/root/boot/vmlinuz-$(<"$folder/release")
	kernel_modules=()
	for name in virtio_ring virtio virtio_pci_{modern_dev,legacy_dev} virtio_pci virtio_blk; do
		mapfile -t -O "${#kernel_modules[@]}" kernel_modules < \
			<(find "$folder"/root/{,usr/}lib/modules -name "$name.ko*" 2>/dev/null)
	done
	kernel_modules+=("$ptsim")
}
