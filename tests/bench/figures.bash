# SPDX-License-Identifier: BSD-2-Clause
# What the benchmarks share for working out their figures and printing them.

# median FILE...: of the numbers in them, or on standard input.
median() {
	sort -g "$@" | awk '{ value[NR] = $1 } END { print value[int((NR + 1) / 2)] }'
}

# median_bounds FILE: the ends of the median's 95% confidence interval, which assumes no distribution.
median_bounds() {
	sort -g "$1" | awk '{ value[NR] = $1 }
		END { rank = int(NR / 2 - 0.98 * sqrt(NR)); rank += rank < 1
			print value[rank] ", " value[NR + 1 - rank] }'
}

# calculate FORMAT EXPRESSION
calculate() {
	awk "BEGIN { printf \"$1\", $2 }"
}

# row WORK AGAINST MEASURED
row() {
	echo "| $1 | $2 | $3 |"
}
