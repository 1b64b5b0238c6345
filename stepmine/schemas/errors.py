"""Expected errors. Each message names the cause and the remedy; the CLI shows no traceback."""

import errno

REPAIR_HINT = (
    "Restore it from a copy, or run `stepmine repair`, which rebuilds what it can and says how to "
    "make the rest again."
)


def is_disk_full(error: BaseException) -> bool:
    if not isinstance(error, OSError):
        return False
    has_no_scratch = "No usable temporary directory" in str(error)  # `tempfile` gives it no code.
    return has_no_scratch or error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class StepmineError(Exception):
    """The work failed or is incomplete (exit status 1)."""


class UsageError(StepmineError):
    """Bad arguments or input (exit status 2)."""


class StorageError(StepmineError):
    """A workspace file could not be read or written. The message names it."""


class Unavailable(StepmineError):
    """A tool is broken, and its own retries are spent. This never becomes a label or a reward."""


class PolicyUnavailable(Unavailable):
    """No endpoint or engine of the policy, or of the reward model, can serve requests."""


class SandboxUnavailable(Unavailable):
    """The sandbox cannot start or confine, or it failed for a reason other than the step."""


class GraderUnavailable(Unavailable):
    """The grader cannot start, or failed its self-test."""


class RequestRejected(StepmineError):
    """A working policy refused this one request; sending it again would not help."""


class PromptTooLong(RequestRejected):
    """The prompt leaves no room in the model's context."""
