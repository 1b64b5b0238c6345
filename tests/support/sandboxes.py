"""Sandbox specs for tests. Docker tests use only the engine that `.ci/docker-engine` announces."""

import os
import shutil

import pytest

from stepmine.schemas.job import SandboxSpec


def sandbox_spec(backend, **fields):
    """A spec for the back end; skips the test where Docker is asked for and there is no engine."""
    if backend == "bubblewrap" and not shutil.which("bwrap"):
        pytest.skip("needs bwrap on PATH: apt-get install bubblewrap")
    if backend != "docker":
        return SandboxSpec(backend=backend, **fields)
    base_image = os.environ.get("STEPMINE_TEST_BASE_IMAGE")
    if not base_image:
        why = os.environ.get(
            "STEPMINE_TEST_NO_DOCKER",
            'run eval "$(.ci/docker-engine start DIR)", or set STEPMINE_TEST_BASE_IMAGE '
            "to use your own",
        )
        pytest.skip(f"no Docker engine: {why}")
    return SandboxSpec(**{"backend": backend, "base_image": base_image} | fields)
