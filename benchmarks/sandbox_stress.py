"""Many steps, a tenth of them misbehaving, while servers or containers are killed at random.

    python -m benchmarks.sandbox_stress [--backend docker] [--steps 20000] [--base-image IMAGE]

Exits with 1 if any step gets a wrong result or anything is left behind.
"""

import argparse
import asyncio
import sys
import time

from stepmine.schemas.job import SandboxSpec
from testbed.sandbox_stress import stress


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", default="process")
    parser.add_argument("--base-image", default=SandboxSpec().base_image)
    parser.add_argument("--steps", type=int, default=20_000)
    parser.add_argument("--kills", type=int, default=20)
    options = parser.parse_args()
    spec = SandboxSpec(
        backend=options.backend, base_image=options.base_image, timeout_seconds=0.25, memory_mb=256
    )
    began = time.perf_counter()
    report = asyncio.run(stress(spec, options.steps, options.kills))
    print(f"{report.good} good steps, {report.misbehaving} misbehaving, {report.kills} kills")
    print(f"{time.perf_counter() - began:.0f} s; wrong: {report.wrong}; left: {report.left}")
    print("worker MB, largest slim server MB, servers:", *report.memory, sep="\n  ")
    sys.exit(bool(report.wrong or report.left))


if __name__ == "__main__":
    main()
