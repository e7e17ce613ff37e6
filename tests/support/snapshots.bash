# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# Reading snapshots and sideband in tests: load ../support/snapshots

# snapshot_count [FOLDER]
snapshot_count() {
	find "${1:-iptbpf.data}" -maxdepth 1 -name 'snapshot-*' | wc -l
}

# record_times RECORDING KIND: in nanoseconds, sorted.
record_times() {
	records_of "$1" "$2" | awk '{ sub(/\./, "", $1); print $1 }' | sort -n
}

# explanation_of SNAPSHOT: what `report` says of the triggering call, above its table.
explanation_of() {
	"$IPTBPF" report "$1" | sed '/^$/q'
}
