# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# Debian's cloud kernels, unpacked in a cache and never installed, and the lab's module built for
# them. KERNEL is a series, such as 6.12, or "newest".

# kernel_suite KERNEL
kernel_suite() {
	case $1 in
	5.10) echo bullseye ;;
	6.1) echo bookworm ;;
	6.12) echo bookworm-backports ;;
	6.12-16k) echo trixie ;;
	newest) echo stable-backports ;;
	[0-9]*.*[0-9]) echo trixie-backports ;;
	*) die "'$1' is no kernel; name a series, such as 6.12, or 'newest'" ;;
	esac
}

# kernel_takes_module KERNEL: only Debian 12's own kernels have headers that its compiler can use.
kernel_takes_module() {
	[[ ${LAB_ARCH:-amd64} == amd64 && $(kernel_suite "$1") == bookworm* ]]
}

# kernel_releases STATE KERNEL: every release that any package is named after, the newest first.
kernel_releases() {
	local flavour=cloud-${LAB_ARCH:-amd64}

	[[ $2 != *-16k ]] || flavour=arm64-16k
	sed -nE "s/^linux-[a-z-]+-([0-9]+\.[0-9]+\.[0-9].*-$flavour)\$/\1/p" "$1/names" | sort -urV
}

# kernel_packages STATE RELEASE: those with its image and modules, which are separate from 6.19.
kernel_packages() {
	if archive_has "$1" "linux-binary-unsigned-$2"; then
		echo "linux-binary-unsigned-$2 linux-modules-$2"
	elif archive_has "$1" "linux-binary-$2"; then
		echo "linux-binary-$2 linux-modules-$2"
	else
		echo "linux-image-$2"
	fi
}

# kernel_choose STATE KERNEL: the series' last release of which the suite has all that is needed.
# An older series never stands in for the newest.
kernel_choose() {
	local series=${2%-16k} releases release packages

	releases=$(kernel_releases "$1" "$2")
	[[ $series != newest ]] || series=$(sed -n 1p <<<"$releases" | cut -d. -f1,2)
	for release in $releases; do
		[[ $release == "$series".* ]] || continue
		read -ra packages <<<"$(kernel_packages "$1" "$release")"
		! kernel_takes_module "$2" || packages+=("linux-headers-$release")
		! archive_has "$1" "${packages[@]}" || { echo "$release" && return; }
	done
	die "$(kernel_suite "$2") has no complete cloud kernel of Linux ${series:-at all};" \
		"change kernel_suite or kernel_packages in ${BASH_SOURCE[0]}"
}

# kernel_fetch STATE FOLDER RELEASE: keeps the image, and the modules for the guest's disk.
kernel_fetch() {
	local work=$2/unpacked order=10 packages name module

	echo "lab: fetching Linux $3" >&2
	read -ra packages <<<"$(kernel_packages "$1" "$3")"
	rm -rf "$2"
	archive_unpack "$1" "$work" "${packages[@]}"
	find "$work" -type f -name 'vmlinuz*' -exec mv {} "$2/vmlinuz" \;
	[[ -s $2/vmlinuz ]] || die "there is no vmlinuz in ${packages[*]}"
	mkdir "$2/modules"
	# In the order of loading. Some kernels have some of them built in.
	for name in virtio_ring virtio virtio_pci_{modern_dev,legacy_dev} virtio_pci virtio_blk; do
		module=$(find "$work" -name "$name.ko*")
		order=$((order + 1))
		[[ ! $module ]] || xz -dcf "$module" >"$2/modules/$order-$name.ko"
	done
	rm -r "$work"
	echo "$3" >"$2/release"
}

# kernel_update STATE FOLDER KERNEL: makes the folder hold what the mirror offers today.
kernel_update() {
	local release

	archive_refresh "$1" "$(kernel_suite "$3")" "${LAB_ARCH:-amd64}"
	release=$(kernel_choose "$1" "$3")
	grep -qsxF "$release" "$2/release" || kernel_fetch "$1" "$2" "$release"
}

# kernel_fetch_headers STATE FOLDER PACKAGE
kernel_fetch_headers() {
	local parts

	echo "lab: fetching $3" >&2
	mapfile -t parts < <(apt-cache -c "$1/apt.conf" depends "$3" |
		awk '/Depends: linux-(kbuild|headers)/ { print $2 }')
	archive_unpack "$1" "$2.new" "$3" "${parts[@]}"
	mv "$2.new" "$2"
}

# kernel_build_module STATE FOLDER OUTPUT
kernel_build_module() {
	local work=$2/module headers

	headers=$2/headers/usr/src/linux-headers-$(<"$2/release")
	[[ -d $2/headers ]] || kernel_fetch_headers "$1" "$2/headers" "${headers##*/}"
	# The packaged Makefile names /usr/src.
	echo "include ${headers%-cloud-amd64}-common/Makefile" >"$headers/Makefile"
	rm -rf "$work"
	cp -r "$LAB_ROOT/module" "$work"
	# Without module BTF the build needs no pahole. Our own make's variables must not reach it.
	env -i PATH="$PATH" make -s -j"$(nproc)" -C "$headers" M="$work" \
		CONFIG_DEBUG_INFO_BTF_MODULES= modules >&2
	strip -g -o "$3" "$work/ptsim.ko"
}

# kernel_prepare KERNEL KERNEL_ARGUMENTS: sets kernel_release, kernel_image and kernel_modules, the
# last in the order of loading. A session asks the mirror once, so that all its guests are alike.
# shellcheck disable=SC2034
kernel_prepare() {
	local suite folder ptsim lock

	suite=$LAB_CACHE/$(kernel_suite "$1")
	[[ ${LAB_ARCH:-amd64} == amd64 ]] || suite+=-$LAB_ARCH
	folder=$suite/$1
	mkdir -p "$suite"
	exec {lock}>"$suite/lock"
	flock "$lock"
	if [[ ${LAB_OFFLINE:-} ]]; then
		[[ -s $folder/release ]] || die "LAB_OFFLINE is set, but the cache lacks the kernel '$1'"
	elif [[ ! -e $LAB_SESSION/updated-$1 ]]; then
		kernel_update "$suite/apt" "$folder" "$1"
		touch "$LAB_SESSION/updated-$1"
	fi
	kernel_release=$(<"$folder/release")
	kernel_image=$folder/vmlinuz
	mapfile -t kernel_modules < <(find "$folder/modules" -type f | sort)
	if kernel_takes_module "$1" && [[ " $2 " != *" lab.no_pt "* ]]; then
		ptsim=$folder/ptsim-$(cat "$LAB_ROOT"/module/* | sha256sum | cut -c-16).ko
		[[ -s $ptsim ]] || kernel_build_module "$suite/apt" "$folder" "$ptsim"
		kernel_modules+=("$ptsim")
	fi
	exec {lock}>&-
}
