# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# For tests on Debian's own servers, after helpers. Each runs as nobody, on loopback.

download_packages() {
	apt-get -qq install --reinstall --download-only --no-install-recommends -o Acquire::Retries=3 \
		-o Dir::Cache::archives="$UNPACKED/debs" -o Debug::NoLocking=1 "$@"
}

# unpack_packages PACKAGE...: for setup_file. Installing a server would start it as a service, so the
# packages, and those that they need and this machine lacks, are only unpacked, under $UNPACKED.
unpack_packages() {
	local deb

	((EUID == 0)) && type -P apt-get >/dev/null || return 0
	UNPACKED=$(mktemp -d /tmp/iptbpf-server.XXXXXX)
	export UNPACKED
	mkdir -p "$UNPACKED/debs/partial"
	chmod 755 "$UNPACKED"
	# A fresh machine has no package lists, and old ones name versions that the mirror has dropped.
	download_packages "$@" || { apt-get -qq update && download_packages "$@"; }
	for deb in "$UNPACKED"/debs/*.deb; do
		dpkg-deb -x "$deb" "$UNPACKED"
	done
	export LD_LIBRARY_PATH=$UNPACKED/usr/lib/x86_64-linux-gnu:$UNPACKED/lib/x86_64-linux-gnu
}

teardown_file() {
	[[ ! ${UNPACKED:-} ]] || rm -r "$UNPACKED"
}

choose_port() {
	while port=$((20000 + RANDOM % 10000)) &&
		grep -q "$(printf ':%04X ' "$port")" /proc/net/tcp; do :; done
}

# Sets $home to a folder for the server, and $port to one that nothing uses.
setup() {
	common_setup
	require_root
	[[ ${UNPACKED:-} ]] || skip "needs apt-get, for Debian's servers"
	home=$(mktemp -d "$UNPACKED/home.XXXXXX")
	chown 65534 "$home"
	choose_port
}

# A server that is killed leaves its workers behind, so it is asked to end first.
teardown() {
	if [[ ${server:-} ]] && kill -"$STOP_SIGNAL" "$server"; then
		wait "$server" || true
	fi
	common_teardown
}

exec_as_nobody() {
	cd "$home" && exec setpriv --reuid=65534 --regid=65534 --clear-groups "$@" >>log 2>&1
}

is_listening() {
	grep -q "0100007F:$(printf %04X "$port") 00000000:0000 0A" /proc/net/tcp
}

# start_server COMMAND...: returns once it listens at $port. Sets $server.
start_server() {
	spawn exec_as_nobody "$@"
	server=$!
	wait_until is_listening || fail "$(<"$home/log")"
}

# ask_report JQ_PROGRAM [JQ_OPTION...]: asks the session's report. In the program, `main_cause` is the
# longest of a list of causes.
ask_report() {
	[[ -e report.json ]] || "$IPTBPF" report --format=json iptbpf.data >report.json || return
	jq -r "${@:2}" 'def main_cause: .causes | max_by(.ns); '"$1" report.json
}
