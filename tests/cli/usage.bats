#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause

load ../support/helpers

@test "--version gives the Makefile's version" {
	assert_contains "$("$IPTBPF" --version)" "iptbpf $(sed -n 's/^VERSION := //p' "$ROOT/Makefile") "
}

@test "an unknown command is wrong usage" {
	assert_refused 2 frobnicate "$IPTBPF" frobnicate
}
