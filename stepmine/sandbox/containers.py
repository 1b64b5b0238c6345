"""The `docker` back end: each fork server is the only process of a lasting container.

All goes through the engine's API and the container's attached streams, with no mount and no port,
so the engine may be remote or in a VM.
"""

import os
import secrets
import struct
import time
from contextlib import suppress
from typing import Any

import docker
from docker.errors import DockerException
from docker.types import LogConfig

from stepmine.sandbox.guest.settings import MAX_SCRATCH_BYTES, MAX_THREADS, HostFiles
from stepmine.sandbox.image import ensure_image, reason
from stepmine.sandbox.packages import Packages
from stepmine.sandbox.server import Channel, ServerFault, arguments, environment
from stepmine.schemas.errors import SandboxUnavailable
from stepmine.schemas.job import SandboxSpec

LABEL = "stepmine.sandbox"
"""On every container. Its value is the worker's pid, a dash, and a token for the sandbox."""

_SCRATCH = "/scratch"
_NOBODY = 65534
_LEFT_WRITABLE = ("/dev/mqueue", "/tmp", "/var/tmp")
"""By Docker or by Podman, beside a read-only root. They would carry state from step to step."""
_SERVER_MB = 512
"""Room for the server and the scratch space, so that a step hits its own memory limit first."""
_PACKAGES_MB = 1024
"""More room, for a server that has imported `sandbox.packages`."""
_API_SECONDS = 120
_ABANDONED_SECONDS = 600
_FRAME = struct.Struct(">4xI")
_ENGINE_ERRORS = (DockerException, OSError)


class DockerBackend:
    remedy = (
        "Check the engine with `docker info`, and that the image has `python` (3.11 or later) on "
        "its PATH. On Linux, `--set sandbox.backend=process` needs no Docker."
    )
    contained = True

    def __init__(self, spec: SandboxSpec, packages: Packages) -> None:
        self.host_files = HostFiles(modules={}, metadata={}, readable=[])
        self._spec = spec
        self._owner = f"{os.getpid()}-{secrets.token_hex(4)}"
        try:
            self._client = docker.from_env(timeout=_API_SECONDS, max_pool_size=64)
            self._check_engine()
            self._is_podman = _is_podman(self._client)
            self._image = ensure_image(self._client, spec, packages)
            self._remove_abandoned()
        except _ENGINE_ERRORS as error:
            where = os.environ.get("DOCKER_HOST") or "the current Docker context"
            raise SandboxUnavailable(
                f"Cannot use the Docker engine at {where}: {reason(error)}.\nStart Docker, or set "
                "DOCKER_HOST. On Linux, `--set sandbox.backend=process` needs no Docker."
            ) from error

    def launch(self) -> "_Container":
        api = self._client.api
        try:
            created = api.create_container_from_config(self._config())
            return _Container(api, created["Id"])
        except _ENGINE_ERRORS as error:
            raise ServerFault(f"a container could not be started ({reason(error)})") from error

    def close(self) -> None:
        """Return once the engine has removed every container, or cannot be reached."""
        deadline = time.monotonic() + _API_SECONDS / 4
        with suppress(*_ENGINE_ERRORS):
            while (
                left := self._list(label=f"{LABEL}={self._owner}")
            ) and time.monotonic() < deadline:
                for container in left:
                    _remove(self._client.api, container["Id"])
                time.sleep(0.05)
        self._client.close()

    def _config(self) -> dict[str, Any]:
        room = _SERVER_MB + (_PACKAGES_MB if self._spec.packages else 0)
        memory = f"{self._spec.memory_mb + room}m"
        # Podman refuses Docker's two options, and Docker overrides a mode with the folder's own.
        owner = "mode=1777" if self._is_podman else f"uid={_NOBODY},nr_inodes=64k"
        scratch = f"rw,noexec,nosuid,nodev,size={4 * MAX_SCRATCH_BYTES},{owner}"
        host = self._client.api.create_host_config(
            network_mode="none",
            ipc_mode="none",
            read_only=True,
            tmpfs={_SCRATCH: scratch} | dict.fromkeys(_LEFT_WRITABLE, "ro"),
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            pids_limit=4 * MAX_THREADS,
            mem_limit=memory,
            memswap_limit=memory,
            runtime=self._spec.runtime,
            log_config=LogConfig(type="none"),
            auto_remove=True,
        )
        # With StdinOnce and AutoRemove the engine clears up after a worker that is killed: the
        # server's input ends with the connection, the server exits, and the container goes.
        return {
            "Image": self._image,
            "Entrypoint": ["python"],
            "Cmd": arguments(),
            "Env": [f"{name}={value}" for name, value in environment(_SCRATCH).items()],
            "User": f"{_NOBODY}:{_NOBODY}",
            "WorkingDir": _SCRATCH,
            "Hostname": "sandbox",
            "Labels": {LABEL: self._owner},
            "Healthcheck": {"Test": ["NONE"]},
            "OpenStdin": True,
            "StdinOnce": True,
            "HostConfig": host,
        }

    def _check_engine(self) -> None:
        info = self._client.info()
        if info.get("OSType") != "linux":
            raise SandboxUnavailable("The docker sandbox needs Linux containers. Switch to them.")
        runtimes = sorted(info.get("Runtimes") or ())
        if self._spec.runtime and self._spec.runtime not in runtimes:
            raise SandboxUnavailable(
                f"The Docker engine has no runtime {self._spec.runtime}. Install it, or set "
                f"sandbox.runtime to one of: {', '.join(runtimes)}."
            )

    def _remove_abandoned(self) -> None:
        """A worker killed between creating a container and starting it leaves that one behind."""
        for container in self._list(label=LABEL, status="created"):
            if time.time() - container["Created"] > _ABANDONED_SECONDS:
                _remove(self._client.api, container["Id"])

    def _list(self, **filters: str) -> list[dict[str, Any]]:
        return list(self._client.api.containers(all=True, filters=filters))


def _is_podman(client: docker.DockerClient) -> bool:
    return any("Podman" in part["Name"] for part in client.version().get("Components") or ())


def _remove(api: docker.APIClient, container: str) -> None:
    with suppress(*_ENGINE_ERRORS):  # It is gone already, or going.
        api.remove_container(container, force=True, v=True)


class _Container(Channel):
    def __init__(self, api: docker.APIClient, container: str) -> None:
        self._api, self._id = api, container
        self._frames = b""
        try:
            streams = dict.fromkeys(("stdin", "stdout", "stderr", "stream"), 1)
            self._stream = api.attach_socket(container, streams)
            # Over a Unix socket or plain TCP the SDK hands back a read-only file on the socket.
            self._socket = getattr(self._stream, "_sock", self._stream)
            api.start(container)
        except BaseException:
            _remove(api, container)
            raise

    def receive(self, timeout: float) -> bytes:
        """The payload of one frame of the engine's multiplexed stream."""
        while True:
            if len(self._frames) >= _FRAME.size:
                end = _FRAME.size + _FRAME.unpack_from(self._frames)[0]
                if len(self._frames) >= end:
                    payload, self._frames = self._frames[_FRAME.size : end], self._frames[end:]
                    return payload
            chunk = super().receive(timeout)
            if not chunk:
                return b""
            self._frames += chunk

    def close(self) -> None:
        self.interrupt()
        with suppress(OSError, ValueError):
            self._stream._response.close()
            self._socket.close()
        _remove(self._api, self._id)
