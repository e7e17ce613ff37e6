# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# A suite of the machine's Debian mirror, reached through an apt state of its own in a folder. The
# machine's apt settings apply, such as a proxy, but its sources, lists and hooks are left alone.

ARCHIVE_KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg

archive_mirror() {
	# shellcheck disable=SC2016 # apt expands it.
	apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed '/^cdrom:/d' | sed -n 1p |
		grep . || die "apt knows no Debian mirror; run 'apt-get update', or set LAB_MIRROR"
}

# archive_configure STATE SUITE ARCHITECTURE
archive_configure() {
	local mirror

	[[ -s $ARCHIVE_KEYRING ]] || die "there is no $ARCHIVE_KEYRING; install debian-archive-keyring"
	mirror=${LAB_MIRROR:-$(archive_mirror)}
	mkdir -p "$1"/{lists/partial,none}
	echo "deb [arch=$3 target=Packages signed-by=$ARCHIVE_KEYRING] $mirror $2 main" \
		>"$1/sources.list"
	cat >"$1/apt.conf" <<-EOF
		#clear APT::Update;
		#clear APT::Architectures;
		APT::Architecture "$3";
		APT::Architectures { "$3"; };
		Dir::Cache "$1";
		Dir::State::lists "$1/lists";
		Dir::State::extended_states "$1/extended_states";
		Dir::Cache::archives "$1/archives";
		Dir::State::status "/dev/null";
		Dir::Etc::sourcelist "$1/sources.list";
		Dir::Etc::sourceparts "$1/none";
		Dir::Etc::preferences "/dev/null";
		Dir::Etc::preferencesparts "$1/none";
		Acquire::AllowInsecureRepositories "false";
		Acquire::AllowReleaseInfoChange "true";
		Acquire::Retries "3";
		APT::Get::AllowUnauthenticated "false";
	EOF
}

# archive_refresh STATE SUITE [ARCHITECTURE]: leaves the names of the suite's kernel packages, at
# most an hour old, in STATE/names.
archive_refresh() {
	[[ -z $(find "$1/names" -mmin -60 2>/dev/null) ]] || return 0
	archive_configure "$1" "$2" "${3:-amd64}"
	apt-get -c "$1/apt.conf" -qq --error-on=any update >"$1/log" 2>&1 ||
		die "cannot read $2 from the mirror; LAB_OFFLINE=1 uses the cached kernels: $(<"$1/log")"
	apt-cache -c "$1/apt.conf" pkgnames linux- >"$1/names.new"
	mv "$1/names.new" "$1/names"
}

# archive_has STATE PACKAGE...
archive_has() {
	local package

	for package in "${@:2}"; do grep -qxF "$package" "$1/names" || return; done
}

# archive_unpack STATE FOLDER PACKAGE...
archive_unpack() {
	local deb

	rm -rf "$2"
	mkdir -p "$2"
	if ! (cd "$2" && apt-get -c "$1/apt.conf" -qq download "${@:3}") >"$1/log" 2>&1; then
		# The mirror may have moved on since the names were read.
		rm "$1/names"
		die "cannot download ${*:3}; the next run reads the mirror afresh: $(<"$1/log")"
	fi
	for deb in "$2"/*.deb; do
		dpkg-deb -x "$deb" "$2"
		rm "$deb"
	done
}
