"""Why a model could not be built, in words that name its file and a remedy."""

import errno
import os
import re

import duckdb

from partita.core.errors import PartitaError
from partita.pipeline.spec import SqlCode, Table

_EXCERPT = re.compile(r"\s*\nLINE (\d+):.*", re.DOTALL)
_CAUSE_CHARACTERS = 1_000


def explain_failure(table: Table, error: Exception) -> PartitaError:
    where = _place_of(table)
    if isinstance(error, PartitaError):
        return PartitaError(error.cause, error.remedy, error.where or where)
    if _is_disk_full(error):
        return PartitaError(
            "the disk that holds the store is full", "Free some space (`partita gc` can), then run again.", where
        )
    if isinstance(error, duckdb.OutOfMemoryException | MemoryError):
        return PartitaError(
            "the model ran out of memory",
            "Look for a join that multiplies rows, or raise PARTITA_MEMORY_LIMIT (such as 4GB), then run again.",
            where,
        )
    if "negative intervals" in str(error):
        return PartitaError(
            "a column holds a negative interval, which Parquet cannot store", "Return it as a number of seconds.", where
        )
    if isinstance(error, duckdb.IOException | OSError):
        return PartitaError(_cause_of(error), "Check the store with `partita verify`, then run again.", where)
    return PartitaError(_cause_of(error), _remedy_for(error), where)


def explain_sql_error(code: SqlCode, error: duckdb.Error) -> PartitaError | None:
    """The error at its line, if DuckDB gave one. The model's text must have begun on the statement's first line."""
    lines = code.text.split("\n")
    excerpt = _EXCERPT.search(str(error))
    if not excerpt or int(excerpt[1]) > len(lines) or isinstance(error, duckdb.OperationalError):
        return None
    shown = lines[int(excerpt[1]) - 1].strip()[:200]
    return PartitaError(
        f"{_cause_of(error)}\n    {shown}", _remedy_for(error), f"{code.file}{code.line_label}{excerpt[1]}"
    )


def _place_of(table: Table) -> str:
    if table.sql:
        return table.sql.file
    if table.python:
        return table.python.modules[table.python.module].file
    return f"pipeline.yaml, model {table.public_name}"


def _is_disk_full(error: Exception) -> bool:
    if not isinstance(error, duckdb.OperationalError | OSError):
        return False
    # DuckDB reports a spill that outgrows the free space as a lack of memory.
    signs = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "max_temp_directory_size")
    return any(sign in str(error) for sign in signs)


def _cause_of(error: Exception) -> str:
    return _EXCERPT.sub("", str(error)).strip()[:_CAUSE_CHARACTERS].replace("\n", "\n    ")


def _remedy_for(error: Exception) -> str:
    if isinstance(error, duckdb.PermissionException):
        return "A model reads only the pipeline's tables: declare the file as a source."
    if isinstance(error, duckdb.DataError | duckdb.InvalidInputException):
        return "Correct the data, or handle such values in the model, then run again."
    return "Correct the model, then run again."
