"""Why a part of a dbt project cannot be carried over."""

import re
from collections.abc import Mapping, Sequence

from partita.core.errors import UsageError
from partita.pipeline.dbt.nodes import Node

OBSTACLES = {
    "clock": (
        "uses {}, which differs from run to run",
        "Use a date from the data, or a var.",
    ),
    "rows": (
        "a macro reads the rows of {} to write the SQL, so new data would need new code",
        "List the values in the model, a var or a seed, or use DuckDB's PIVOT.",
    ),
    "columns": (
        "a macro needs the columns of {0}, which are not known before it is built",
        "Declare all of them under models.{0}.columns in pipeline.yaml.",
    ),
    "catalog": (
        "a macro asks whether {} exists, which only the warehouse knows",
        "Declare it as a source, and read it with source().",
    ),
    "statement": ("a macro runs {} while it is compiled", "Let macros run only a SELECT."),
    "materialization": ("has the custom materialization {}", "Make it a table. A target can export it."),
    "collation": (
        "has a column with a collation, which is not stored",
        "Put COLLATE where the values are compared, or use lower().",
    ),
    "quotes": (
        "has values in single quotes, which dbt takes off and partita would keep",
        "Use double quotes. If the quotes are part of the value, put double quotes around them.",
    ),
    "constraint": ("is a {} constraint that cannot be checked", "Write it as a data test."),
    "secret": (
        "its SQL holds the value of {}, and compiled SQL is kept in the registry",
        "Keep the secret out of the SQL. If it is none, rename the variable.",
    ),
}


class DbtRefusal(UsageError):
    """One entry of the list of what cannot be carried over."""

    def __init__(self, reason: UsageError, term: str, below: Sequence[str]) -> None:
        """`term` is what `exclude` must hold to leave it out, along with the models and tests in `below`."""
        super().__init__(reason.cause, f"{reason.remedy} Or add {term} to dbt.exclude.".strip(), reason.where)
        self.args = self.reason, self.term, self.below = reason, term, below


class CompileError(UsageError):
    """dbt itself fails on the node."""


def require_compiled(node: Node, nodes: Mapping[str, Node]) -> None:
    for kind, subject in node.obstacles[:1]:
        name = nodes[subject].name if subject in nodes else subject
        raise UsageError(*(text.format(name) for text in OBSTACLES[kind]))
    if node.error:
        raise CompileError(f"dbt cannot compile it: {_tidy(node.error)}", "Correct it.")


def require_bound(node: Node) -> None:
    if node.sql_error:
        raise UsageError(f"its SQL fails: {_tidy(node.sql_error)}", "Correct it. The dialect is DuckDB's.")


def _tidy(message: str) -> str:
    return re.sub(r"\s*\n\s*", "\n    ", message.partition("\nLINE ")[0].strip()[:1000])
