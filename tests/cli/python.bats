#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# Python's frames, in Debian's 3.11 and in conda-forge's later versions.

load ../support/helpers
load ../support/must
load ../support/pprof

PROGRAMS=$ROOT/tests/workloads/python
CASES=$PROGRAMS/cases.py

setup() {
	common_setup
	require_root
	python=/usr/bin/python3
	[[ -x $python ]] || skip "needs $python"
}

# each_version FUNCTION: runs it with $python and $version set, each time in a new folder.
each_version() {
	for version in 3.11 3.12 3.13 3.14; do
		if [[ $version != 3.11 ]]; then
			require_conda "python=$version"
			python=$conda/bin/python
		fi
		echo "Python $version"
		mkdir "$BATS_TEST_TMPDIR/$version"
		cd "$BATS_TEST_TMPDIR/$version" || return
		"$1"
	done
}

record_case() {
	"$IPTBPF" record -q --pt=off --no-decode -- "$python" -IS "$CASES" "$@"
}

line_of() {
	grep -n "# $1\$" "$CASES" | cut -d: -f1
}

# weight_of REGEX OPTION...: of the folded stacks that match.
weight_of() {
	must "$IPTBPF" report --format=folded "${@:2}" | { grep -aE -- "$1" || true; } |
		awk '{ sum += $NF } END { printf "%.0f\n", sum }'
}

# assert_mostly PART WHOLE OPTION...: of the stacks that match WHOLE, 95% match PART.
assert_mostly() {
	local whole

	whole=$(weight_of "$2" "${@:3}")
	assert_between "$whole" 20 $((1 << 60))
	assert_between "$(weight_of "$1" "${@:3}")" $((whole * 95 / 100)) "$whole"
}

check_layout() {
	local prefix=${python%/bin/*}

	[[ -e $prefix/include/python$version/Python.h || ${CI:-} ]] || skip "needs libpython3.11-dev"
	cc -w -DNDEBUG -DNATIVE_HEADER='"include/arch/amd64.h"' -I"$ROOT" \
		-I"$prefix/include/python$version" -o check "$PROGRAMS/check-layout.c" \
		"$ROOT/loader/runtimes/python/layouts.c"
	objcopy -O binary -j .PyRuntime "$python" runtime
	assert_silent ./check <runtime
	[[ $version == 3.1[12] ]] || assert_contains "$(head -c 100 runtime | ./check)" refused
}

@test "our offsets are those of each version's headers" {
	each_version check_layout
}

compare_with_tracebacks() {
	"$IPTBPF" record -q --pt=off --no-decode -F 3000 -- \
		"$python" -IS "$PROGRAMS/tracebacks.py" run 400 -m pydoc argparse
	must "$IPTBPF" decode --format=sideband | "$python" -IS "$PROGRAMS/tracebacks.py" compare >counts
	read -r right total <counts
	assert_between "$total" 20 100000
	assert_between "$right" $((total * 95 / 100)) "$total"
}

@test "samples of pydoc have the functions, files and lines of its own tracebacks" {
	each_version compare_with_tracebacks
}

check_service() {
	record_case service 15
	assert_mostly '^hog;.*;Thread.run [^;]*;hog [^;]*;count cases.py:'"$(line_of counting)[ ;]" '^hog;' --by=line
	assert_mostly ';<module>;service;handle;backend;[^;]*nanosleep' ';backend;.*nanosleep' --weight=blocked
	assert_mostly ";backend cases.py:$(line_of sleeping);\\[GIL\\]" ';backend .*GIL' --weight=blocked --by=line
	refute_line ';_?Py.*;count' "$IPTBPF" report --format=folded

	# The main thread's waits for the GIL are all the hog's doing, however they ended.
	must "$IPTBPF" report --format=waits --limit=0 --function=handle >waits
	assert_every_line ' hog \(tid [0-9]+\)$' grep -E '^  held by' waits
	assert_equal "$(grep -c 'in futex, on the GIL;' waits)" "$(grep -c '^  held by' waits)"
	assert_equal "$(grep -A1 '^  held by' waits | grep -c '^  woken by')" "$(grep -c '^  held by' waits)"
}

@test "a service's samples and waits have its lines, and a wait for the GIL names the holder" {
	each_version check_service
}

@test "a waker's stack has its own native frames beside Python's" {
	record_case relay
	must "$IPTBPF" report --format=waits --limit=0 --function=await_byte >waits
	grep -A3 'blocked in read' waits >reads
	assert_every_line ' as in [_a-zA-Z]*write < send_bytes < Thread.run < ' grep 'as in' reads
}

SORTING=';<module>;callback;sort_with;.*ffi_call.*;qsort.*;compare_slowly;spin'

check_callback() {
	record_case callback
	assert_mostly "^[^[]*$SORTING" ';spin'
	assert_equal "$(weight_of ';spin' --native)" 0
	assert_mostly '_PyEval_EvalFrameDefault;.*;qsort.*;_PyEval_EvalFrameDefault' ';qsort' --native
}

@test "C between two Python functions stands between them, and --native shows the interpreter" {
	each_version check_callback
}

check_crowd() {
	mkfifo input output
	spawn sh -c 'exec "$@" <input >output' - "$python" -IS "$CASES" crowd
	target=$!
	exec {input}>input
	read -r <output
	wait_until all_threads_sleep "$target"
	start_recorder record -q --pt=off --no-decode -p "$target"
	stop_recorder
	exec {input}>&-
	must "$IPTBPF" report --format=folded --weight=blocked --by=line >folded
	assert_equal "$(grep -E ";Worker.run [^;]*;parked cases.py:$(line_of parking);" folded | cut -d';' -f1 | sort)" \
		"$(seq -f worker-%.0f 0 99 | sort)"
	refute_line GIL cat folded
}

# Two looks, since a thread that waits for the GIL sleeps too, but only for 5 ms.
all_threads_sleep() {
	local before

	before=$(cat /proc/"$1"/task/*/schedstat)
	sleep 0.05
	[[ $(cat /proc/"$1"/task/*/schedstat) == "$before" ]] && ! grep -q '^State:.[^S]' /proc/"$1"/task/*/status
}

@test "a running process's threads get their stacks and Python's names, and a lock is not the GIL" {
	each_version check_crowd
}

check_reuse() {
	record_case reuse >reused
	assert_between "$(<reused)" 100 300
	must "$IPTBPF" report --format=folded --by=line | grep -oE ';f[0-9]+ [^;]*;' | sort -u >frames
	assert_between "$(wc -l <frames)" 30 300
	# shellcheck disable=SC2016
	assert_silent awk -F '[;fg: ]+' '$2 != $3 || $4 != $2 + 1' frames
}

@test "code that takes the address of freed code has its own name, file and line" {
	each_version check_reuse
}

check_fork() {
	"$IPTBPF" record -q --pt=off --no-decode --kernel -- "$python" -IS "$CASES" fork
	assert_mostly ';<module>;fork;in_child;spin' ';spin'
	# Ten children run for 10 ms each.
	assert_between "$(weight_of ';in_child')" 50 100000
	# A page is unmapped for a moment of its copy-on-write fault, so a name on it cannot be read.
	assert_equal "$(weight_of '\[unknown\]')" "$(weight_of '\[unknown\].*;handle_mm_fault')"
}

@test "short-lived children have their frames" {
	each_version check_fork
}

@test "after an exec, the frames are the new interpreter's" {
	require_conda python=3.14
	record_case become "$conda/bin/python"
	assert_mostly "$SORTING" ';qsort'
}

@test "libpython is read too, also where the program has a copy of its data, and keeps its own frames" {
	[[ -e /usr/include/python3.11/Python.h || ${CI:-} ]] || skip "needs libpython3.11-dev"
	cc -I/usr/include/python3.11 -no-pie -fno-pic -o host -x c - -lpython3.11 <<-'END'
		#include <Python.h>
		int main(int argc, char **argv) { return PyCode_Type.tp_name ? Py_BytesMain(argc, argv) : 1; }
	END
	assert_contains "$(readelf -r host)" COPY
	python=./host record_case callback
	assert_mostly ";main$SORTING" ';qsort'
}

@test "a stack that is too deep keeps its innermost frames, and says that it is cut" {
	record_case deep
	assert_mostly '^[^;]*;\[incomplete stack\](;descend){120,126};spin' ';spin'
}

@test "damaged frames end the stack or leave it native" {
	for link in itself text nothing; do
		rm -rf iptbpf.data
		record_case corrupt "$link"
		assert_intact iptbpf.data
		assert_between "$(weight_of .)" 40 100000
		assert_equal "$(weight_of ';spin')" "$(weight_of '^[^;]*;(\[incomplete stack\]|.*;<module>);corrupt;spin')"
	done
	assert_mostly '^[^;]*;\[incomplete stack\];corrupt;spin' ';spin'
}

@test "names stay text" {
	name='a;b\x0a<i>&"\x1b[2J\x00é世😀'
	record_case names
	must "$IPTBPF" report --format=json --by=line >report.json
	assert_equal "$(jq -r --arg name "$name" '.lines[] | select(.name == $name).file' report.json)" \
		'/x/<b>\x09\xff.py'
	assert_equal "$(jq -c '[.lines[] | select(.name | test("^n{1000,1020}[.]{3}$")) | .line // 0]' report.json)" \
		'[0]'
	must "$IPTBPF" report --format=svg >graph.svg
	assert_equal "$(xmllint --xpath 'count(//*[local-name() = "i" or local-name() = "b"])' graph.svg)" 0
	assert_contains "$(xmllint --xpath 'string(/)' graph.svg)" "$name"
	assert_mostly ';names;a[^;]*😀;spin' '😀'
	refute_line '[[:cntrl:]]' "$IPTBPF" report
	refute_line '[[:cntrl:]]' "$IPTBPF" decode --format=sideband
}

# assert_falls_back WORDS
assert_falls_back() {
	run -0 --separate-stderr record_case callback
	assert_every_line "^iptbpf: warning: process [0-9]+ runs $1, so its stacks show only native frames; " echo "$stderr"
	assert_equal "${#stderr_lines[@]}" 1
	assert_silent records_of iptbpf.data interpreted_frame
	assert_mostly ';qsort.*;_PyEval_' ';qsort'
}

@test "a free-threaded build keeps its native frames, and one line says so" {
	require_conda python-freethreading=3.14
	python=$conda/bin/python
	assert_falls_back 'a free-threaded build of Python 3.14.[0-9]+'
}

@test "so does a debug build" {
	python=/usr/bin/python3.11d
	[[ -x $python || ${CI:-} ]] || skip "needs python3.11-dbg"
	assert_falls_back 'a debug build of Python 3.11.[0-9]+'
}

@test "so does a later version" {
	# Debian's is linked at 0x400000, with its constants at their offsets in the file.
	offset=$((0x$(nm -D "$python" | awk '$3 == "Py_Version" { print $1 }') - 0x400000))
	cp "$python" python3.99
	printf '\xf0\x00\x63\x03' | dd of=python3.99 bs=1 seek=$offset conv=notrunc status=none
	python=./python3.99
	assert_falls_back 'Python 3.99.0'
}

@test "a slow call is explained by the GIL's holder, in its snapshot, timeline, profile and archive" {
	require_perfetto
	mkfifo input
	spawn sh -c 'exec "$@" <input' - "$python" -IS "$CASES" slow_call
	target=$!
	exec {input}>input
	wait_until grep -q _ctypes "/proc/$target/maps"
	start_recorder record -q --pt=off --trigger qsort_r --slower-than 50ms --stuck-after 100s -p "$target"
	echo >&"$input"
	wait "$recorder"
	"$IPTBPF" pack -q -o packed.tar.gz
	snapshot=packed.tar.gz/snapshot-1

	COLUMNS=400 run -0 "$IPTBPF" report $snapshot
	text=$(tr -s ' \n' ' ' <<<"$output")
	assert_contains "$text" "> compare_by_backend > backend > [GIL], at cases.py:$(line_of sleeping), on the GIL,"
	assert_contains "$text" "held by hog (tid"
	# On a busy machine, the holder's waits for a CPU leave this no row in the text.
	"$IPTBPF" report --format=json $snapshot | jq -e 'any(.slow_calls[0].causes[] |
		select(.wait_channel == "the GIL").causes[]?; .kind == "computed" and .stack[-2:] == ["hog", "count"])'
	assert_equal "$("$IPTBPF" report --format=json $snapshot | jq -c '[.slow_calls[0].causes[] |
		select(.wait_channel == "the GIL" and .note == "lock held").by.comm] | unique')" '["hog"]'

	run -0 assert_perfetto_loads iptbpf.data/snapshot-1/timeline.fxt \
		"select distinct substr(extract_arg(arg_set_id, 'held_by'), 1, 4) from slice
		where name = 'blocked on the GIL' and extract_arg(arg_set_id, 'user_stack') glob '* backend *'" \
		"select distinct name from slice where name = 'count'"
	assert_equal "$output" $'hog \ncount'

	"$IPTBPF" report --format=pprof --by=line -o profile $snapshot
	read_pprof profile profile.txt
	assert_contains "$(<profile.txt)" "string_table: \"$CASES\""
	assert_contains "$(<profile.txt)" "line: $(line_of counting)"$'\n'
}
