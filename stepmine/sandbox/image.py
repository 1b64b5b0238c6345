"""The image of the `docker` back end: the user's own, or one built on first use."""

import hashlib
import io
import logging
import tarfile
from collections.abc import Iterable
from importlib.resources import files

import docker
from docker.errors import APIError, BuildError, DockerException, ImageNotFound

from stepmine.sandbox.packages import BUILT_IN, Library, Packages
from stepmine.schemas.errors import SandboxUnavailable
from stepmine.schemas.job import SandboxSpec

log = logging.getLogger(__name__)


def ensure_image(client: docker.DockerClient, spec: SandboxSpec, packages: Packages) -> str:
    """Find, pull or build the image. Return its id, which unlike a tag cannot change mid-job."""
    if spec.image:
        return _find(client, spec.image) or _pull(client, spec.image)
    try:
        image = _built(client, spec.base_image, {"Dockerfile": _packaged("Dockerfile")})
    except (BuildError, APIError) as error:
        raise SandboxUnavailable(
            f"The sandbox image cannot be built on {spec.base_image}: {reason(error)}\n"
            "Without access to a registry and PyPI, set sandbox.base_image to a local image with "
            "Python 3.11 or later, sympy, numpy and scipy."
        ) from error
    requirements = _pins(packages.listed)
    if not requirements:
        return image
    context = {
        "Dockerfile": _packaged("packages.Dockerfile"),
        "requirements.txt": requirements,
        "constraints.txt": _pins(packages.libraries),
    }
    try:
        return _built(client, image, context)
    except (BuildError, APIError) as error:
        raise SandboxUnavailable(
            f"sandbox.packages cannot be installed in the sandbox image: {reason(error)}\n"
            "The build needs pip and PyPI, and a sandbox.base_image whose Python these versions "
            f"support: {', '.join(requirements.decode().split())}. Or build an image that has "
            "them, and set sandbox.image."
        ) from error


def _pins(libraries: Iterable[Library]) -> bytes:
    """Lines of `name==version` for pip. The built-in libraries keep the Dockerfile's versions."""
    # `public` drops the `+cpu` of `2.6.0+cpu`, since PyPI has no such versions.
    lines = {
        f"{each.name}=={each.version.public}\n" for each in libraries if each.name not in BUILT_IN
    }
    return "".join(sorted(lines)).encode()


def _packaged(name: str) -> bytes:
    return files(__package__).joinpath(name).read_bytes()


def _find(client: docker.DockerClient, name: str) -> str | None:
    try:
        return str(client.images.get(name).id)
    except ImageNotFound:
        return None


def _pull(client: docker.DockerClient, name: str) -> str:
    log.info("Pulling the sandbox image %s.", name)
    try:
        return str(client.images.pull(name).id)
    except DockerException as error:
        raise SandboxUnavailable(
            f"The sandbox image {name} is not on the Docker engine and cannot be pulled: "
            f"{reason(error)}\nCheck sandbox.image, or leave it out to have an image built."
        ) from error


def _built(client: docker.DockerClient, base: str, context: dict[str, bytes]) -> str:
    """The image that these files make of the base. It is built once, and tagged by their hash."""
    version = hashlib.sha256(b"\0".join(context.values()) + base.encode()).hexdigest()[:12]
    name = f"stepmine-sandbox:{version}"
    if found := _find(client, name):
        return found
    log.info("Building the sandbox image %s on %s. This happens once.", name, base)
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for path, content in context.items():
            member = tarfile.TarInfo(path)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    archive.seek(0)
    image, _ = client.images.build(
        fileobj=archive,
        custom_context=True,
        tag=name,
        buildargs={"BASE_IMAGE": base},
        rm=True,
        forcerm=True,
    )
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
