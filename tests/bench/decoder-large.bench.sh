#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# The decoder's speed on a large C++ program, the distribution's compiler. Its trace is one run, in
# which nothing is repeated, so the caches have to fill as they do on a real one.
set -euo pipefail
# shellcheck source=tests/bench/decoder.bash
source "${0%/*}/decoder.bash"

cat >work.cpp <<'CPP'
template <class T> T sum(const T *values, int count)
{
	T total = 0;
	for (int i = 0; i < count; i++)
		total += values[i];
	return total;
}
double both(const double *reals, const long *integers, int count)
{
	return sum(reals, count) + sum(integers, count);
}
CPP
step cc1plus "$(g++ -print-prog-name=cc1plus)" -quiet -O2 work.cpp -o work.s
for words in plain timed; do
	compare_with_libipt cc1plus "$words" 0
done
