"""Real workspaces, made through the whole pipeline with the simulated policy."""

import stepmine
from benchmarks.simulation.world import write_problems


def simulated_job(server, **sections):
    """A small job. Each keyword is a top-level key, or adds to a section."""
    job = {"policy": server.policy, "search": {"rollouts": 6, "candidates": 3}}
    for name, value in sections.items():
        job[name] = job.get(name, {}) | value if isinstance(value, dict) else value
    return job


def import_simulated(folder, count, seed=0):
    """Import simulated problems into the workspace `folder / "workspace"`, and return its path."""
    workspace = folder / "workspace"
    problems = write_problems(folder / f"puzzles-{seed}.jsonl", count, seed)
    stepmine.import_problems(problems, workspace=workspace)
    return workspace
