"""Steps per second and CPU per step of each sandbox, against one `docker run` per step.

    python -m benchmarks.sandbox [--backends process docker] [--base-image IMAGE]

Every program has three steps, no two programs share one, and every result is checked. CPU time is
that of this process, its children and, for Docker, a local engine with its containers.
"""

import argparse
import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil

from stepmine.sandbox import open_sandbox
from stepmine.schemas.job import SandboxSpec
from testbed.programs import arithmetic, forked, sympy

WORKLOADS = {arithmetic: 10_000, forked: 2_000, sympy: 300}
IN_FLIGHT = 256
DOCKER_RUNS = 12


def family(backend):
    """This process and all that work for it."""
    roots = [psutil.Process()]
    if backend == "docker":
        engine = ("dockerd", "containerd")
        roots += [p for p in psutil.process_iter(["name"]) if p.info["name"].startswith(engine)]
    found = set(roots)
    for root in roots:
        with suppress(psutil.Error):
            found.update(root.children(recursive=True))
    return found


def cpu_seconds(backend):
    total = 0.0
    for process in family(backend):
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


async def run_all(sandbox, programs):
    programs = iter(programs)

    async def tree():
        for steps, printed in programs:
            execution = await sandbox.run(steps)
            assert execution.stdout == printed, execution

    await asyncio.gather(*(tree() for _ in range(IN_FLIGHT)))


async def measure(spec, baselines):
    began = time.perf_counter()
    async with open_sandbox(spec) as sandbox:
        print(f"{spec.backend}: open after {time.perf_counter() - began:.2f} s")
        for workload, count in WORKLOADS.items():
            await run_all(sandbox, map(workload, range(1, 20)))  # Starts the servers.
            cpu, began = cpu_seconds(spec.backend), time.perf_counter()
            await run_all(sandbox, map(workload, range(20, 20 + count)))
            rate = count / (time.perf_counter() - began)
            cost = (cpu_seconds(spec.backend) - cpu) / count * 1000
            gain = f"{rate / baselines[workload]:6.0f}x" if baselines else ""
            print(f"  {workload.__name__:11}{rate:8.1f} steps/s {cost:6.2f} ms CPU a step {gain}")


def docker_run_rate(spec, workload):
    import docker

    from stepmine.sandbox.image import ensure_image

    client = docker.from_env()
    image = ensure_image(client, spec)

    def run(n):
        steps, printed = workload(n)
        command = ["python", "-c", "\n".join(steps)]
        output = client.containers.run(image, command, network_mode="none", remove=True)
        assert output.decode() == printed

    run(1)
    began = time.perf_counter()
    with ThreadPoolExecutor(spec.workers) as threads:
        list(threads.map(run, range(2, 2 + DOCKER_RUNS)))
    rate = DOCKER_RUNS / (time.perf_counter() - began)
    print(f"docker run: {workload.__name__:11}{rate:6.2f} steps/s")
    return rate


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backends", nargs="+", default=["process", "docker"])
    parser.add_argument("--base-image", default=SandboxSpec().base_image)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    specs = [
        SandboxSpec(backend=backend, base_image=options.base_image, workers=options.workers)
        for backend in options.backends
    ]
    baselines = {}
    if "docker" in options.backends:
        baselines = {workload: docker_run_rate(specs[0], workload) for workload in WORKLOADS}
    for spec in specs:
        asyncio.run(measure(spec, baselines))


if __name__ == "__main__":
    main()
