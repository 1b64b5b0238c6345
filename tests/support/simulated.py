"""Real workspaces, made through the whole pipeline with the simulated policy."""

from testbed.rig import import_simulated

__all__ = ["import_simulated", "simulated_job"]


def simulated_job(server, **sections):
    """A small job. Each keyword is a top-level key, or adds to a section."""
    job = {"policy": server.policy, "search": {"rollouts": 6, "candidates": 3}}
    for name, value in sections.items():
        job[name] = job.get(name, {}) | value if isinstance(value, dict) else value
    return job
