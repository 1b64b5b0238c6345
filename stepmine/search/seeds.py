"""Seeds that depend on where a sample is drawn, and never on when."""

import hashlib

from stepmine.schemas.job import Job
from stepmine.schemas.records import Problem


def derive_seed(*parts: int | str) -> int:
    """Hash the parts to 60 bits. Engines use `seed + i` for sample i, so seeds must lie apart."""
    digest = hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 4


def evaluation_seed(job: Job, problem: Problem, tree: int) -> int:
    """The seed of a tree in a run that chooses its own answers."""
    return derive_seed(derive_seed(job.seed, job.round, problem.problem_id), "tree", tree)
