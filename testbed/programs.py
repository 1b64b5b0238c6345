"""Programs of the kinds that models write, each with what it prints."""


def arithmetic(n):
    steps = [
        f"# Step 1: Count the rolls baked\nbaked = {n} * 12",
        f"# Step 2: Take away those that were sold\nleft = baked - {n}",
        f"# Now print the final answer\nprint(left + {n})",
    ]
    return steps, f"{12 * n}\n"


def forked(n):
    """Arithmetic that is not provably pure, and so gets a process of its own."""
    steps, printed = arithmetic(n)
    return [f"import decimal\n{steps[0]}", *steps[1:]], printed


def sympy(n):
    steps = [
        f"from sympy import Eq, solve, symbols\nx = symbols('x')\nk = {n}",
        f"equation = Eq(x**2 - {n + 1} * x + k, 0)",
        f"print(max(solve(equation, x)))  # {n}",
    ]
    return steps, f"{n}\n"
