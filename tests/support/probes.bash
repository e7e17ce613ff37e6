# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# Finds uprobes as the target has them: where its code differs from its file.

# probed_mnemonics PID FILE: of the instructions that have a breakpoint, sorted, on one line. The
# file's addresses must equal its offsets.
probed_mnemonics() {
	local range offset start size at

	read -r range offset < <(awk -v file="$PWD/$2" '$2 ~ /x/ && $6 == file { print $1, $3 }' "/proc/$1/maps")
	start=$((0x${range%-*})) size=$((0x${range#*-} - start))
	dd if="/proc/$1/mem" of=code bs=4096 skip=$((start / 4096)) count=$((size / 4096)) status=none || return
	cmp -l -n "$size" code "$2" 0 $((0x$offset)) | while read -r at _; do
		at=$((0x$offset + at - 1))
		objdump -d --no-show-raw-insn --start-address=$at --stop-address=$((at + 15)) "$2" |
			awk '/^ +[0-9a-f]+:/ && !seen++ { print $2 }'
	done | sort | xargs
}

# has_probes_on PID FILE REGEX
has_probes_on() {
	local mnemonics

	mnemonics=$(probed_mnemonics "$1" "$2") && [[ $mnemonics =~ ^$3$ ]]
}

# has_uprobe_multi RECORDER_PID
has_uprobe_multi() {
	grep -qs 'link_type:.uprobe_multi' /proc/"$1"/fdinfo/*
}
