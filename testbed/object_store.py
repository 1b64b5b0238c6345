"""A real S3-compatible server on loopback: SeaweedFS, whose `weed` must be on the path."""

import os
import re
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import fsspec
import s3fs

_KEYS = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}


@dataclass(frozen=True)
class Bucket:
    uri: str
    metrics_port: int

    def requests(self) -> int:
        """How many the server has answered so far, by its own count."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{self.metrics_port}/metrics") as response:
            text = response.read().decode()
        counts = re.findall(r"^SeaweedFS_s3_request_total\S* (\S+)", text, re.M)
        return round(sum(map(float, counts)))


@contextmanager
def serving_bucket(folder: Path) -> Iterator[Bucket]:
    """The environment points S3 clients at it meanwhile."""
    parts = ("s3", "master", "volume", "filer")
    names = ["metricsPort", *(f"{part}.port{rpc}" for part in parts for rpc in ("", ".grpc"))]
    ports = dict(zip(names, _free_ports(len(names)), strict=True))
    command = ["weed", "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={folder}"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    command += ["-s3.port.iceberg=0", "-master.peers=none", "-master.telemetry=false"]
    command += ["-master.volumeSizeLimitMB=256", "-volume.max=200", "-volume.minFreeSpace=10MiB"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    settings = _KEYS | {"AWS_ENDPOINT_URL": endpoint, "AWS_EC2_METADATA_DISABLED": "true"}
    with patch.dict(os.environ, settings), subprocess.Popen(command, cwd=folder, **quiet) as server:
        s3fs.S3FileSystem.clear_instance_cache()
        try:
            for _ in range(600):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", ports["s3.port"])) == 0:
                        break
                time.sleep(0.1)
            fsspec.filesystem("s3").mkdir("math")
            yield Bucket("s3://math", ports["metricsPort"])
        finally:
            server.kill()
            s3fs.S3FileSystem.clear_instance_cache()


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]
