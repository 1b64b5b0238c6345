"""Seeds that depend on where a sample is drawn, and never on when."""

import hashlib


def derive_seed(*parts: int | str) -> int:
    """Hash the parts to 60 bits. Engines use `seed + i` for sample i, so seeds must lie apart."""
    digest = hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 4
