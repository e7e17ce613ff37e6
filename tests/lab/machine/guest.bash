# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash disable=SC2154 # the _prepare functions set variables.
# A running guest. Its folder holds its pid, console, disk and the two ends of its serial line.

guest_is_running() {
	[[ -s $1/pid ]] && grep -qsaF "$1/disk" "/proc/$(<"$1/pid")/cmdline"
}

guest_stop() {
	! guest_is_running "$1" || kill -KILL "$(<"$1/pid")"
	rm -f "$1/pid"
}

# guest_show_cpus GUEST: where a hung guest's CPUs are, since its console may say nothing.
guest_show_cpus() {
	echo 'info registers -a' 1<>"$1/monitor.in"
	grep -aE '^ ?(RIP|PC)=' < <(timeout 3 cat "$1/monitor.out") || echo "QEMU itself does not answer"
}

# guest_await GUEST SECONDS: prints the guest's next line.
guest_await() {
	local deadline=$((SECONDS + $2))

	while guest_is_running "$1" && ((SECONDS < deadline)); do
		if read -rt 0 <&"$from_guest"; then
			read -r <&"$from_guest"
			echo "$REPLY"
			return
		fi
		sleep 0.05
	done
	! guest_is_running "$1" || guest_show_cpus "$1" >>"$1/cpus"
	guest_stop "$1"
	tail -80 "$1/console" >&2
	[[ ! -e $1/cpus ]] || cat "$1/cpus" >&2
	die "the guest crashed or hung; above is the end of its console"
}

guest_connect() {
	exec {from_guest}<>"$1/line.out" {to_guest}<>"$1/line.in"
}

# guest_boot GUEST KERNEL CPUS KERNEL_ARGUMENTS MODEL
guest_boot() {
	machine_describe "$4" "$5"
	rm -rf "$1"
	mkdir -p "$1"
	emulator_prepare
	kernel_prepare "$2" "$4"
	files_initramfs "$1/initramfs" "${kernel_modules[@]}"
	truncate -s 4G "$1/disk"
	mkfifo "$1"/{line,monitor}.{in,out}
	# Mitigations make stepping five times slower.
	# Descriptors 3 and 4 are bats' own, which waits for whoever holds them.
	"${emulator[@]}" -accel tcg,thread=multi -smp "$3" -m 2G "${machine_options[@]}" \
		-nodefaults -nic none -display none -no-reboot -daemonize -pidfile "$1/pid" \
		-serial "file:$1/console" -serial "pipe:$1/line" -monitor "pipe:$1/monitor" \
		-drive "file=$1/disk,format=raw,if=virtio,cache=unsafe" \
		-kernel "$kernel_image" -initrd "$1/initramfs" \
		-append "loglevel=5 panic=-1 oops=panic cryptomgr.notests mitigations=off
			$machine_arguments $4" 3>&- 4>&-
	guest_connect "$1"
	guest_await "$1" 300 >/dev/null
	rm "$1/initramfs"
}

# guest_send GUEST FOLDER SCRIPT FILE...: writes a job to the disk, and prints its size in blocks of
# 64 KiB. A file that the guest already has is not sent again.
guest_send() {
	local stage=$1/stage files

	mkdir -p "$stage/job"
	files_skeleton "$stage"
	files_locate "${@:4}" >"$1/wanted"
	touch "$1/sent"
	mapfile -t files < <(grep -vxFf "$1/sent" "$1/wanted")
	((${#files[@]} == 0)) || files_add "$stage" "${files[@]}"
	cat "$1/wanted" >>"$1/sent"
	cp "$3" "$stage/job/script"
	chmod -R a+rX "$stage"
	# Without the stage's folders, whose modes would replace those of / and /tmp.
	(cd "$stage" && find . -mindepth 2 ! -type d -print0) |
		tar -cf "$stage.tar" -b 128 --numeric-owner -C "$stage" --null -T - -C / "${2#/}"
	cat "$stage.tar" 1<>"$1/disk"
	echo $(($(stat -c %s "$stage.tar") / 65536))
	rm -r "$stage" "$stage.tar"
}

# guest_run GUEST FOLDER SCRIPT SECONDS FILE...: sets job_status.
# shellcheck disable=SC2034
guest_run() {
	local result=$1/result blocks

	blocks=$(guest_send "$1" "$2" "$3" "${@:5}")
	echo "$blocks $4 $2" >&"$to_guest"
	job_status=$(guest_await "$1" $(($4 + 60)))
	mkdir "$result"
	tar -C "$result" --numeric-owner --warning=no-timestamp -xf "$1/disk"
	# In place, since this very job's output may be going to one of these files.
	cp -af "$result/folder/." "$2"
	cat "$result/stdout"
	cat "$result/stderr" >&2
	rm -rf "$result"
	((job_status != 124)) || echo "lab: the job ran out of time after $4 s" >&2
}
