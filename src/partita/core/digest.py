"""The one short hash of texts. Registries hold its results, so it cannot change."""

import hashlib
from collections.abc import Iterable


def digest_of(texts: Iterable[str]) -> str:
    """The texts must hold no line break."""
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:32]
