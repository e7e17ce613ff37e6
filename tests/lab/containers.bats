#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# Targets in other namespaces get the recorder's ids, and the names of their own files.

load ../support/lab

# In the container, ./program is the counts workload. Outside, it is another program.
contained() {
	# shellcheck disable=SC2016
	exec unshare -m -p -f --mount-proc sh -c 'mount --bind "$0" program && exec ./program "$@"' \
		"$WORKLOADS/counts" "$@"
}

attach_to_container() {
	cp "$WORKLOADS/split" program
	start_target contained threads 12
	tr -d " " <"/proc/$target/task/$target/children" >pid
	start_recorder record --no-decode --pt=on -F 99 -p "$(<pid)"
	release_target
	wait "$recorder"
}

# The container is born, and gone, within the recording.
launch_container() {
	cp "$WORKLOADS/split" program
	mkfifo go
	(read -r <go && contained threads 12) &
	start_recorder record --no-decode --pt=on -F 99 -p $!
	echo >go
	wait "$recorder"
}

# Runs a function as the first process of a new pid namespace.
nested() {
	unshare -m -p -f --mount-proc bash -ec "$(declare -f); $1"
}

attach_to_deleted() {
	cp "$WORKLOADS/counts" program
	start_target ./program threads 12
	echo "$target" >pid
	rm program
	cp "$WORKLOADS/split" program
	start_recorder record --no-decode --pt=on -F 99 -p "$target"
	release_target
	wait "$recorder"
}

assert_named_and_counted() {
	assert_intact iptbpf.data
	assert_equal "$(records_of iptbpf.data fork | grep 'comm="program"' | field_of pid | uniq -c | xargs)" \
		"4 $1"
	assert_equal "$(calls_of iptbpf.data fib --pid "$1")" $((4 * 465))
	assert_equal "$(calls_of iptbpf.data heavy)" 0
}

@test "a target in a pid and mount namespace, with another file at its path outside" {
	in_lab attach_to_container
	assert_named_and_counted "$(<pid)"
}

@test "a container that starts during the recording" {
	in_lab launch_container
	pid=$(records_of iptbpf.data exec | grep 'comm="program"' | field_of pid)
	assert_between "$pid" 2 10000000
	assert_named_and_counted "$pid"
}

@test "iptbpf in a pid namespace, and the target one level deeper" {
	in_lab nested attach_to_container
	assert_between "$(<pid)" 2 20
	assert_named_and_counted "$(<pid)"
}

# bats test_tags=only:oldest
@test "a binary that was deleted and replaced" {
	in_lab attach_to_deleted
	assert_named_and_counted "$(<pid)"
}
