"""Batch ETL that knows which code and which inputs wrote every partition."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from partita.api import PartitaError, Pipeline, UsageError

__all__ = ["PartitaError", "Pipeline", "UsageError"]


def __getattr__(name: str) -> Any:
    """Loaded on first use, as every module of partita imports this one."""
    if name not in __all__:
        raise AttributeError(f"module 'partita' has no attribute {name!r}")
    return getattr(import_module("partita.api"), name)
