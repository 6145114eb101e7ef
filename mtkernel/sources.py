"""Digests of this distribution's source, which tie compiled code and stored results to it."""

import hashlib
from functools import cache
from importlib.util import find_spec
from pathlib import Path

PACKAGES = ("mtkernel", "mtenvs", "mtagents")


@cache
def source_digest(containing: bytes = b"") -> str:
    """Hash every source file of the three packages that holds the given bytes."""
    digest = hashlib.sha256()
    for package in PACKAGES:
        spec = find_spec(package)
        assert spec is not None and spec.origin is not None
        for path in sorted(Path(spec.origin).parent.rglob("*.py")):
            if containing in (text := path.read_bytes()):
                digest.update(text)
    return digest.hexdigest()[:16]
