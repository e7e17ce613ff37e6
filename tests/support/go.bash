# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash disable=SC2154 # require_conda sets $conda.
# Builds the Go workloads, with Debian's Go ("old") or conda-forge's ("new").

# use_go old|new: sets $go. Continuous integration may not skip.
use_go() {
	export CC=gcc GOTOOLCHAIN=local GOPROXY=off GOCACHE=${XDG_CACHE_HOME:-$HOME/.cache}/iptbpf-go
	if [[ $1 == new ]]; then
		require_conda --no-deps go=1.26 || return
		go=$conda/bin/go
	else
		go=/usr/lib/go-1.19/bin/go
		[[ -x $go || ${CI:-} ]] || skip "needs golang-1.19-go"
	fi
}

# build_go NAME 'WORKLOAD...' FLAG...: builds ./NAME. It is static, unless a workload has C.
build_go() {
	local name sources=() has_c=0

	for name in $2; do
		sources+=("$ROOT/tests/workloads/$name.go")
		[[ $name != *-cgo ]] || has_c=1
	done
	CGO_ENABLED=$has_c "$go" build -o "$1" "${@:3}" "${sources[@]}"
}

# record_panics STUCK_AFTER: records ./go-panics into "panics".
record_panics() {
	"$IPTBPF" record --pt=off --no-decode -F 0 --no-wait-stacks -o panics --trigger main.handle \
		--stuck-after "$1" --snapshots 10 --capture arg1:int -- ./go-panics panics 2>>log
}

assert_only_hanging_calls_are_stuck() {
	assert_equal "$("$IPTBPF" report --format=json panics | jq -c '[.slow_calls[].captured[0]] | sort')" '[1,2,3]' &&
		assert_contains "$(<log)" "4 unwound calls of main.handle ended unseen"
}
