"""One server: its address, its secrets, and what its answers mean."""

import json
import math
import os
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import unquote, urlsplit

import aiohttp

from stepmine.schemas.errors import UsageError
from stepmine.schemas.model_specs import ModelSpec, public_url

_CONNECT_SECONDS = 10
_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|max(imum)?[ _]model[ _]len|HTTP 413"
    r"|(prompt|input|request)[^.]* too (long|large)|exceeds the maximum allowed length"
    r"|max_new_tokens` must be <=|must have less than \d+ tokens|max_tokens must be at least 1",
    re.IGNORECASE,
)
_OVERFLOW = re.compile(r"exceed[^.]* context[ _]size|context size[^.]* exceed", re.IGNORECASE)
"""llama.cpp sends this as HTTP 500. An engine's crash may mention its context in other words."""


class Fault(Exception):
    """An attempt failed, and the server or the request may be to blame. Holds no secret."""


class TimedOut(Fault):
    """The server took the request, and did not answer in time."""


class Down(Fault):
    """The server takes no requests at all."""


class Unreachable(Down):
    """Nothing takes a connection at the address."""


class NotFound(Down):
    """The server has no such path or model."""


class Unauthorized(Down):
    """The server wants another key."""


class Throttled(Fault):
    """The server asks for a pause."""

    def __init__(self, message: str, seconds: float | None) -> None:
        super().__init__(message)
        self.seconds = seconds


class Refused(Exception):
    """The server works, and finds fault with the request. Holds no secret."""

    @property
    def is_too_long(self) -> bool:
        return bool(_TOO_LONG.search(str(self)))


@asynccontextmanager
async def open_endpoints(
    spec: ModelSpec, timeout_seconds: float
) -> AsyncIterator[list["Endpoint"]]:
    # vLLM closes a connection that idles for 5 s; closing it sooner here avoids the race.
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
        timeout=aiohttp.ClientTimeout(total=timeout_seconds, connect=_CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
    ) as session:
        yield [Endpoint(url, spec, session) for url in spec.url]


class Endpoint:
    """Makes JSON calls. No key, password or query string leaves it in a name or an error."""

    def __init__(self, url: str, spec: ModelSpec, session: aiohttp.ClientSession) -> None:
        parts = urlsplit(url)
        self.name = public_url(url)
        self._base = self.name.rstrip("/").removesuffix("/completions")
        if self._base.count("/") == 2:
            self._base += "/v1"
        self._query = f"?{parts.query}" if parts.query else ""
        self._session = session

        key = os.environ.get(spec.api_key_env, "").strip()
        secrets = [key, *(pair.rpartition("=")[2] for pair in parts.query.split("&"))]
        self._headers = {}
        if parts.username or parts.password:
            login = unquote(f"{parts.username or ''}:{parts.password or ''}")
            header = aiohttp.encode_basic_auth(*login.split(":", 1))
            self._headers["Authorization"] = header
            secrets += [header.removeprefix("Basic "), parts.password or parts.username or ""]
            self._key_remedy = f"Check the user and password in {spec.section}.url."
        elif key:
            if not (key.isascii() and key.isprintable()):
                raise UsageError(f"${spec.api_key_env} holds characters that no API key has.")
            self._headers["Authorization"] = f"Bearer {key}"
            self._key_remedy = f"Check the API key in ${spec.api_key_env}."
        else:
            self._key_remedy = f"Put its API key in ${spec.api_key_env}."
        spellings = {form for s in secrets if s for form in (s, unquote(s), json.dumps(s)[1:-1])}
        self._secrets = sorted(spellings, key=len, reverse=True)

    async def call(self, path: str, body: dict[str, Any] | None = None) -> Any:
        """POST `body`, or GET without one. A `path` with a leading slash lies beside `/v1`.

        Raises a Fault or Refused.
        """
        try:
            return json.loads(await self.fetch(path, body))
        except ValueError:
            raise Fault("the answer is not JSON") from None

    async def fetch(self, path: str, body: dict[str, Any] | None = None) -> bytes:
        """As `call`, for an answer of any type."""
        if self._session.closed:
            raise Down("the client was closed")
        base = self._base.removesuffix("/v1") if path.startswith("/") else self._base + "/"
        try:
            async with self._session.request(
                "GET" if body is None else "POST",
                base + path + self._query,
                json=body,
                headers=self._headers,
                allow_redirects=False,
            ) as response:
                content = await response.read()
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            kind = Down if isinstance(error, aiohttp.ClientSSLError) else Unreachable
            raise kind(f"cannot connect ({self._reason(error)})") from None
        except TimeoutError:
            raise TimedOut(f"no answer within {self._session.timeout.total:g} s") from None
        except (aiohttp.ClientError, OSError) as error:
            raise Fault(f"the connection broke ({self._reason(error)})") from None
        if response.status != 200:
            raise self._failure(response, content)
        return content

    def _failure(self, response: aiohttp.ClientResponse, content: bytes) -> Exception:
        status = response.status
        if status in (401, 403):
            # The body is left out: servers quote part of the key in it.
            return Unauthorized(f"HTTP {status}, access denied. {self._key_remedy}".rstrip("."))
        message = f"HTTP {status}, {self.clean(_explanation(content)) or 'no reason given'}"
        pause = _retry_after(response.headers.get("Retry-After", ""))
        if status == 429 or (status >= 500 and pause is not None):
            return Throttled(message, pause)
        if status in (404, 405):
            return NotFound(message)
        if status < 400:
            return Down(f"HTTP {status}; redirects are not followed")
        if (status < 500 and status not in (408, 409, 425)) or _OVERFLOW.search(message):
            return Refused(message)
        return Fault(message)

    def _reason(self, error: Exception) -> str:
        if isinstance(error, aiohttp.ClientSSLError | aiohttp.ClientConnectorDNSError):
            return self.clean(str(error))
        code = getattr(error, "errno", None)
        return os.strerror(code) if code else type(error).__name__

    def clean(self, text: str) -> str:
        """A server's words as one short, printable line with no secret in it."""
        for secret in self._secrets:
            # A key like "x" is a placeholder, and blanking it would garble every word.
            if len(secret) >= 4:
                text = text.replace(secret, "***")
        return "".join(filter(str.isprintable, " ".join(text.split())))[:400].rstrip(".")


def _explanation(content: bytes) -> str:
    text = content.decode(errors="replace")
    try:
        body = json.loads(text)
        return str(body.get("error", body)["message"])
    except (ValueError, AttributeError, KeyError, TypeError):
        return text


def _retry_after(header: str) -> float | None:
    """Seconds to wait, from a number or an HTTP date."""
    try:
        seconds = float(header)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(header).timestamp() - time.time()
        except ValueError:
            return None
    return max(seconds, 0) if math.isfinite(seconds) else None
