#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# Each fuzz target, briefly and from its seeds alone.

load ../support/helpers

# smoke TARGET RUNS
smoke() {
	rm -rf "${FUZZ_BUILD:?}/smoke/$1"
	run -0 "$ROOT/tests/fuzz/run" "$1" smoke -seed=1 -runs="$2"
	assert_contains "$output" "#$2 DONE"
}

@test "a recording's sideband" { smoke recording 2000; }
@test "PT, through both engines" { smoke pt 1500; }
@test "perf.data" { smoke perf_data 2000; }
@test "an LLDB bundle" { smoke bundle 3000; }
@test "ELF and DWARF" { smoke elf 5000; }
@test "a perf map" { smoke perf_map 10000; }
@test "a jitdump" { smoke jit_dump 2000; }
