#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# What following goroutines adds to each switch between two, in the target's CPU time.
set -euo pipefail
here=$(cd "${0%/*}" && pwd)
# shellcheck source=tests/bench/figures.bash
source "$here/figures.bash"

((EUID == 0)) || {
	echo "Go's row needs root." >&2
	exit 0
}
unset SUDO_UID SUDO_GID
CGO_ENABLED=0 /usr/lib/go-1.19/bin/go build -o switches "$here/go-switches.go"

# measure OPTION...
measure() {
	rm -rf trace
	"$IPTBPF" record --pt=off --no-decode -o trace --trigger main.pingPong --slower-than 100s \
		--overhead 100 "$@" -- ./switches 2>messages || { cat messages >&2 && return 1; }
}

for _ in 1 2 3 4 5; do
	measure --no-wait-stacks >>unfollowed
	measure >>followed
done
row "A switch between goroutines, under \`--slower-than\`" "the same with \`--no-wait-stacks\`" \
	"$(calculate %.1f "($(median followed) - $(median unfollowed)) / 1000") us more than $(median unfollowed) ns"
