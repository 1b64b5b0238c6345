"""The image of the `docker` back end: the user's own, or one built on first use."""

import hashlib
import io
import logging
from importlib.resources import files

import docker
from docker.errors import BuildError, DockerException, ImageNotFound

from stepmine.schemas.errors import SandboxUnavailable
from stepmine.schemas.job import SandboxSpec

log = logging.getLogger(__name__)


def ensure_image(client: docker.DockerClient, spec: SandboxSpec) -> str:
    """Find, pull or build the image. Return its id, which unlike a tag cannot change mid-job."""
    dockerfile = files(__package__).joinpath("Dockerfile").read_bytes()
    version = hashlib.sha256(dockerfile + spec.base_image.encode()).hexdigest()[:12]
    name = spec.image or f"stepmine-sandbox:{version}"
    try:
        return str(client.images.get(name).id)
    except ImageNotFound:
        return _pull(client, name) if spec.image else _build(client, name, dockerfile, spec)


def _pull(client: docker.DockerClient, name: str) -> str:
    log.info("Pulling the sandbox image %s.", name)
    try:
        return str(client.images.pull(name).id)
    except DockerException as error:
        raise SandboxUnavailable(
            f"The sandbox image {name} is not on the Docker engine and cannot be pulled: "
            f"{reason(error)}\nCheck sandbox.image, or leave it out to have an image built."
        ) from error


def _build(client: docker.DockerClient, name: str, dockerfile: bytes, spec: SandboxSpec) -> str:
    log.info("Building the sandbox image %s on %s. This happens once.", name, spec.base_image)
    try:
        image, _ = client.images.build(
            fileobj=io.BytesIO(dockerfile),
            tag=name,
            buildargs={"BASE_IMAGE": spec.base_image},
            rm=True,
            forcerm=True,
        )
    except DockerException as error:
        raise SandboxUnavailable(
            f"The sandbox image cannot be built on {spec.base_image}: {reason(error)}\n"
            "Without access to a registry and PyPI, set sandbox.base_image to a local image with "
            "Python 3.11 or later, sympy, numpy and scipy."
        ) from error
    return str(image.id)


def reason(error: BaseException) -> str:
    """The engine's message, or else the root cause, without the Docker SDK's wrapping."""
    if isinstance(error, BuildError):
        output = "".join(entry.get("stream", "") for entry in error.build_log)
        return "\n".join([str(error.msg), *output.strip().splitlines()[-3:]])
    while not getattr(error, "explanation", None) and (
        cause := error.__cause__ or error.__context__
    ):
        error = cause
    return str(getattr(error, "explanation", None) or getattr(error, "strerror", None) or error)
