// SPDX-License-Identifier: BSD-2-Clause
/* Calls an overloaded function 6 times. The 3 calls with an odd number throw. */
#include <cstdio>

extern "C" int leaf(int n)
{
	return n + 1;
}

namespace parser
{
int parse(int n)
{
	if (leaf(n) % 2 == 0)
		throw n;
	return n;
}

int parse(const char *text)
{
	return leaf(*text);
}
} // namespace parser

int main()
{
	int caught = parser::parse("") - 1;

	for (int i = 0; i < 6; i++) {
		try {
			parser::parse(i);
		} catch (int) {
			caught = leaf(caught);
		}
	}
	std::printf("caught %d\n", caught);
}
