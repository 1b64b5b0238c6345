"""What a step did, whatever its names and wording."""

import hashlib

from stepmine.schemas.records import Execution


def effect(before: Execution, after: Execution) -> list[str] | None:
    """Sorted digests of the values that a step bound and of what it printed.

    Empty for a step that did nothing. None if a value that it bound cannot be digested.
    """
    if before.variables is None or after.variables is None:
        return None
    digests = set()
    for name, digest in after.variables.items():
        if name not in before.variables or before.variables[name] != digest:
            if digest is None:
                return None
            digests.add(digest)
    if after.stdout:
        digests.add(hashlib.blake2b(after.stdout.encode(), digest_size=8).hexdigest())
    return sorted(digests)
