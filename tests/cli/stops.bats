#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause

load ../support/helpers

# shellcheck disable=SC2016 # dash expands these.
@test "a parent that waits in vfork is not stopped, but one that gets SIGSTOP is" {
	require_root
	# dash starts each command with vfork.
	"$IPTBPF" record --pt=off --no-decode -- dash -c 'for i in 1 2 3 4 5 6 7 8; do /bin/true; done
		(until grep -q "^State:.T" /proc/$$/status; do :; done; kill -CONT $$) & kill -STOP $$'
	assert_equal "$(records_of iptbpf.data pause | wc -l)" 1
	assert_equal "$(records_of iptbpf.data resume | wc -l)" 1
}
