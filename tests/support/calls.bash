# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# For tests of --calls, after helpers.

# tree_of RECORDING [OPTION...]: the calls in one line, as "caller(callee callee)". A name is followed
# by > for a tail call and < for a resumed one, and a call by ! if it was unwound and ~ if it was cut.
tree_of() {
	"$IPTBPF" decode --format=calls "$@" | awk '
		/^#/ { next }
		{
			text = $0
			sub(/^ *[0-9.]+ +[0-9-]+ +[0-9]+ +([0-9]+\.[0-9]+ +)?/, "", text)
			if (text ~ /^\[/)
				next
			split(text, words, " ")
			end = text ~ /\[unwound\]/ ? "!" : text ~ /\[cut\]/ ? "~" : ""
			if (words[1] == "}") {
				printf ")%s", end
			} else {
				printf "%s%s%s", space, words[1], text ~ /\[tail call\]/ ? ">" : text ~ /\[ongoing\]/ ? "<" : ""
				printf "%s", text ~ /{$/ ? "(" : end
			}
			space = text ~ /{$/ ? "" : " "
		}
		END { print "" }' | sed 's/()//g'
}

# counts_of RECORDING [OPTION...]: "NAME CALLS" for each function named t_*.
counts_of() {
	"$IPTBPF" report --format=json "$@" |
		jq -r '.functions[] | select(.calls > 0 and (.name | test("^t_\\w*$"))) | "\(.name) \(.calls)"' | sort
}

# depth_of RECORDING [OPTION...]: of the deepest call that was seen from its entry to its return.
depth_of() {
	"$IPTBPF" report -q --format=json --from=calls "$@" |
		jq '[0, (.functions[] | select(.untimed_calls == 0).max_depth)] | max'
}

# has_deep_call FUNCTION: a slow call so far has a tree of four levels, with this function in it.
has_deep_call() {
	local snapshot

	for snapshot in iptbpf.data/snapshot-*; do
		[[ $(tree_of "$snapshot" 2>/dev/null) != *"$1("* ]] || (($(depth_of "$snapshot") < 4)) || return 0
	done
	return 1
}
