# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# What a guest's file system holds. A file has the same path there as on the host, so that a
# perf.data file or a path in a script means the same on both.

# files_skeleton STAGE: Debian's merged /usr.
files_skeleton() {
	local name

	for name in bin lib lib64 sbin; do
		mkdir -p "$1/usr/$name"
		ln -s "usr/$name" "$1/$name"
	done
}

# files_source FILE: where the host has what the guest knows by that path.
files_source() {
	if [[ -e $files_root$1 ]]; then echo "$files_root$1"; else echo "$1"; fi
}

# files_add STAGE FILE...: each with the libraries that it needs, and the links that lead to them.
files_add() {
	local stage=$1 file source real files_root

	files_root=$(machine_root)
	shift
	{
		printf '%s\n' "$@"
		machine_libraries "$@"
	} | sort -u | while read -r file; do
		source=$(realpath -e "$(files_source "$file")")
		real=${source#"$files_root"}
		mkdir -p "$stage${real%/*}" "$stage${file%/*}"
		[[ -e $stage$real ]] || cp "$source" "$stage$real"
		[[ -e $stage$file ]] || ln -sfr "$stage$real" "$stage$file"
	done
}

# files_locate PROGRAM_FILE_OR_FOLDER...: prints the files that they stand for.
files_locate() {
	local name files_root

	files_root=$(machine_root)
	for name; do
		if [[ $name == */* ]]; then
			name=$(files_source "$(realpath -ms "$name")")
			find -H "$name" ! -type d
		else
			PATH=$files_root/usr/bin:$files_root/usr/sbin:$PATH type -P "$name" ||
				die "there is no program '$name'; install it"
		fi
	done | while read -r name; do echo "${name#"$files_root"}"; done
}

# files_for_bats: bats, and the programs that command-line tests take for granted.
files_for_bats() {
	echo /usr/lib{,exec}/bats-core bats awk bpftool cmp diff find grep gzip jq sed xargs xz \
		nm objcopy objdump readelf strip flock mount pgrep prlimit ps setarch setsid taskset unshare \
		"$(dpkg -L coreutils | sed -n 's|^\(/usr\)\?/bin/\([a-z]\)|\2|p' | xargs)"
}

# files_initramfs OUTPUT MODULE...
files_initramfs() {
	local stage=$1.stage order=10 module programs

	mkdir -p "$stage"/{busybox,dev,etc,modules,proc,run,sys,tmp}
	files_skeleton "$stage"
	files_add "$stage" /usr/bin/{bash,busybox,setpriv,timeout} "${MACHINE_FILES[@]}"
	mapfile -t programs < <(find "$IPTBPF" "$WORKLOADS" -type f -name '[!.]*' 2>/dev/null)
	((${#programs[@]} == 0)) || files_add "$stage" "${programs[@]}"
	ln -s busybox "$stage/usr/bin/sh"
	ln -s "$IPTBPF" "$stage/usr/bin/iptbpf"
	printf '%s\n' root:x:0:0::/tmp:/bin/sh nobody:x:65534:65534::/tmp:/bin/sh >"$stage/etc/passwd"
	printf '%s\n' root:x:0: nogroup:x:65534: >"$stage/etc/group"
	cp "$LAB_ROOT/machine/init" "$stage/init"
	for module in "${@:2}"; do
		cp "$module" "$stage/modules/$((order++)).ko"
	done
	chmod -R a+rX "$stage"
	(cd "$stage" && find . | cpio -o -H newc -R 0:0 --quiet) >"$1"
	rm -r "$stage"
}
