# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# What the decoder's benchmarks share: programs' control flow, traces made of it, and measurements.
# shellcheck source=tests/bench/figures.bash
source "${0%/*}/figures.bash"
rounds=${ROUNDS:-3}

say() {
	echo "decoder: $*" >&2
}

# step NAME COMMAND...: records the command's control flow in the folder NAME.
step() {
	say "stepping $1"
	"$IPTBPF" record --pt=step --no-decode -F 0 -o "$1" -- "${@:2}" >/dev/null
}

# step_perl LINES: a program that makes and parses so many lines of text.
step_perl() {
	cat >work.pl <<'PERL'
my (%count, @lines);
srand 1;
for my $line (1 .. shift) {
	push @lines, join " ", map { sprintf "%s=%x", chr(97 + rand 26) x (1 + rand 4), rand 1e6 } 0 .. rand 8;
	$count{ucfirst $1} += hex $2 while $lines[-1] =~ /(\w+)=([0-9a-f]+)/g;
	$count{$line} = eval "sub { my \$x = shift; \$x * $line + length '$line' }->(3)" if $line % 10 == 0;
}
s/(\d+)/$1 + 1/ge, tr/a-f/A-F/ for @lines;
print scalar(map { split /=/ } sort(@lines), sort { $count{$a} <=> $count{$b} or $a cmp $b } keys %count), "\n";
PERL
	step perl perl work.pl "$1"
}

# make_trace FLOW WORDS MEGABYTES: as repeat-trace does, in the folder FLOW-WORDS. The true count
# of its instructions goes to FLOW-WORDS.count.
make_trace() {
	mkdir "$1-$2"
	(cd "$1-$2" && "$BENCH/repeat-trace" "../$1" "$2" "$3") >"$1-$2.count"
}

# sample NAME COMMAND...: adds a measurement to NAME.
sample() {
	"$BENCH/measure" "${@:2}" >>"$1.samples" 2>errors || {
		cat errors >&2
		return 1
	}
}

# least NAME COLUMN: the least of measure's elapsed times (1), CPU times (2) or peak sizes (3).
least() {
	cut -d ' ' -f "$2" "$1.samples" | sort -g | sed -n 1p
}

# ratio SLOW FAST [COLUMN]: of CPU time, unless another of measure's figures is named.
ratio() {
	awk -v slow="$(least "$1" "${3:-2}")" -v fast="$(least "$2" "${3:-2}")" \
		'BEGIN { printf "%.2f", slow / fast }'
}

# sample_views TRACE JOBS: one measurement each, named TRACE-VIEW-JOBS.
sample_views() {
	sample "$1-summary-$2" "$IPTBPF" decode --format=summary "-j$2" "$1"
	sample "$1-report-$2" "$IPTBPF" report "-j$2" "$1"
	sample "$1-timeline-$2" "$IPTBPF" decode -o /dev/null "-j$2" "$1"
}

# view_ratios SLOW FAST [COLUMN]: the ratio for each view, whose name replaces VIEW in both.
view_ratios() {
	local view text=

	for view in summary report timeline; do
		text+="${text:+, }$(ratio "${1/VIEW/$view}" "${2/VIEW/$view}" "${3:-}")"
	done
	echo "$text times"
}

# check_count TRACE WHO COUNT: a decoder that loses instructions could be fast for that reason.
check_count() {
	[[ $3 == "$(<"$1.count")" ]] || {
		say "$2 counts $3 instructions in $1, but $(<"$1.count") were stepped"
		return 1
	}
}

# compare_with_libipt FLOW WORDS MEGABYTES: makes the trace, prints its two rows, and removes it.
compare_with_libipt() {
	local trace=$1-$2 what="Summary, report and timeline of $1, $2" i counted

	say "$trace"
	make_trace "$@"
	sample "$trace-blocks" sh -c "'$BENCH/block-pass' $trace >counted"
	counted=$("$IPTBPF" decode --format=summary "$trace" 2>/dev/null | jq .instructions)
	if [[ $2 == *interrupts* ]]; then
		# At missing code libipt skips to the next PSB, so its time is scaled to the same work.
		calculate '0 %.4f\n' "$(least "$trace-blocks" 2) * $counted / $(<counted)" >scaled
		mv scaled "$trace-blocks.samples"
	else
		check_count "$trace" iptbpf "$counted"
		check_count "$trace" libipt "$(<counted)"
	fi
	# The views take turns, so that a busy spell hits all of them.
	for ((i = 0; i < rounds; i++)); do
		sample_views "$trace" 1
		sample_views "$trace" 2
	done
	row "$what, \`-j1\`" "libipt's \`pt_blk\`" "$(view_ratios "$trace-blocks" "$trace-VIEW-1")"
	row "The same, \`-j2\`, by elapsed time" "\`-j1\`" "$(view_ratios "$trace-VIEW-1" "$trace-VIEW-2" 1)"
	rm -r "$trace"
}
