"""The Python interface. The commands are a thin layer over it."""

from partita.api.pipeline import Pipeline
from partita.core.errors import PartitaError, UsageError

__all__ = ["PartitaError", "Pipeline", "UsageError"]
