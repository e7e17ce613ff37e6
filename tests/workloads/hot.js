// SPDX-License-Identifier: BSD-2-Clause
// node hot.js ROUNDS: spends its time in outer > middle > leaf. With 0, it goes on for ever.
function leaf(count) {
	let sum = 0;
	for (let i = 0; i < count; i++)
		sum = (sum * 31 + i) % 1000003;
	return sum;
}

function middle(count) {
	return leaf(count) + 1;
}

function outer(rounds) {
	let sum = 0;
	for (let round = 1; round !== rounds; round++) {
		sum += middle(100000);
		if (round === 50)
			console.log('warm');
	}
	return sum;
}

outer(Number(process.argv[2]));
