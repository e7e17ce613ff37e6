// SPDX-License-Identifier: BSD-2-Clause
// java Hot ROUNDS: spends its time in outer > middle > leaf. With 0, it goes on for ever.
public class Hot {
	static long sum;

	static int leaf(int count) {
		int value = 0;
		for (int i = 0; i < count; i++)
			value = (value * 31 + i) % 1000003;
		return value;
	}

	static void middle(int count) {
		sum += leaf(count);
	}

	static void outer(int count) {
		middle(count);
	}

	public static void main(String[] arguments) {
		long rounds = Long.parseLong(arguments[0]);

		for (long round = 1; round != rounds; round++) {
			outer(1000);
			if (round == 30000)
				System.out.println("warm");
		}
	}
}
