"""A grader process: a JSON line `[function, text, text, asked]` in, a verdict line out.

The kernel ends the process when one comparison has used its CPU time, even in the middle of a
big-integer operation that no Python signal handler could interrupt. If the parent is killed,
the process ends on that timer or at the end of its input.
"""

import json
import os
import signal
import sys

from stepmine.schemas.records import Verdict
from stepmine.tasks.math.asked import Asked, Precision
from stepmine.tasks.math.judge import agree, judge

_SELF_TEST = [
    (r"\frac{\sqrt{2}}{2}", "sqrt(2)/2", Verdict.CORRECT),
    (r"3\pi", "9.42477796076938", Verdict.CORRECT),
    (r"[1, 2) \cup \{2\}", "Interval(1, 2)", Verdict.CORRECT),
    (r"\pi", r"\pi + 10^{-60}", Verdict.WRONG),
    ("(x+1)^2", "x**2 + 1", Verdict.WRONG),
    (r"9\text{ cm}", r"9\text{ km}", Verdict.WRONG),
    ("1", r"\frac{", Verdict.UNDECIDED),
]


def main(cpu_seconds: float) -> None:
    # An ignored or blocked signal is inherited across exec.
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])
    for gold, predicted, expected in _SELF_TEST:
        if (verdict := judge(gold, predicted)) is not expected:
            sys.exit(f"self-test failed: {predicted} against {gold} gave {verdict}")
    for line in sys.stdin.buffer:
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
        function, first, second, (precision, *rest) = json.loads(line)
        asked = Asked(precision and Precision(*precision), *rest)
        verdict = judge(first, second, asked) if function == "judge" else agree(first, second)
        signal.setitimer(signal.ITIMER_PROF, 0)
        os.write(1, f"{verdict}\n".encode())


if __name__ == "__main__":
    main(float(sys.argv[1]))
