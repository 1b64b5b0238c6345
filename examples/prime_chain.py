"""Put the numbers 1 to n in a row, so that every two neighbours add up to a prime."""

import re
from itertools import pairwise

from sympy import isprime


def compute_score(data_source, solution_str, ground_truth, extra_info=None):
    """1 for any right row. A row of the right numbers gets up to a half, by its prime sums."""
    rows = re.findall(r"<answer>(.*?)</answer>", solution_str, re.DOTALL)
    row = [int(number) for number in re.findall(r"\d{1,9}", rows[-1])] if rows else []
    if sorted(row) != list(range(1, ground_truth["n"] + 1)):
        return 0.0
    primes = [isprime(a + b) for a, b in pairwise(row)]
    return 1.0 if all(primes) else 0.5 * sum(primes) / len(primes)
