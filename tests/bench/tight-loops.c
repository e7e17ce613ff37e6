// SPDX-License-Identifier: BSD-2-Clause
/*
 * tight-loops FILE
 *
 * Code with few calls and many conditional branches, for the decoder's benchmark to trace: it
 * compresses the start of FILE with zlib, hashes it, and multiplies matrices made of it.
 */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <zlib.h>

/* The stepper takes about 10 us for each turn of the two small loops. */
#define INPUT_BYTES 50000
#define HASH_ROUNDS 4
#define MATRIX_SIZE 60

static uint8_t input[INPUT_BYTES], packed[2 * INPUT_BYTES];

static uint64_t hash(uint64_t value)
{
	for (size_t i = 0; i < INPUT_BYTES; i++)
		value = (value ^ input[i]) * 0x100000001b3;
	return value;
}

static double multiply(void)
{
	const uint8_t(*a)[MATRIX_SIZE] = (void *)input, (*b)[MATRIX_SIZE] = a + MATRIX_SIZE;
	double largest = 0;

	for (size_t row = 0; row < MATRIX_SIZE; row++) {
		for (size_t column = 0; column < MATRIX_SIZE; column++) {
			double sum = 0;

			for (size_t i = 0; i < MATRIX_SIZE; i++)
				sum += a[row][i] * b[i][column];
			largest = sum > largest ? sum : largest;
		}
	}
	return largest;
}

int main(int argc, char **argv)
{
	FILE *file = argc == 2 ? fopen(argv[1], "r") : NULL;
	uLongf packed_bytes = sizeof(packed);
	uint64_t value = 0;

	if (!file || fread(input, sizeof(input), 1, file) != 1)
		errx(2, "usage: tight-loops FILE, of at least %d bytes", INPUT_BYTES);
	compress(packed, &packed_bytes, input, sizeof(input));
	for (int round = 0; round < HASH_ROUNDS; round++)
		value = hash(value + 1);
	printf("%lu %" PRIx64 " %g\n", packed_bytes, value, multiply());
	return 0;
}
