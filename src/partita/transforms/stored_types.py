"""For a model whose readers cannot cast its columns back: only types that work the same once they are stored."""

from partita.core.errors import PartitaError
from partita.core.schema import Column, Columns, is_stored_as_another, with_hugeint_as
from partita.core.sql import identifier


def with_lasting_types(table: str, select: str, columns: Columns) -> tuple[str, Columns]:
    """A sum of integers stays an integer, where a decimal would change `//` and `median`. One too large fails."""
    lasting = tuple(Column(name, with_hugeint_as("BIGINT", type_)) for name, type_ in columns)
    for name, type_ in lasting:
        if is_stored_as_another(type_):
            raise PartitaError(
                f"column {name} is {type_}, which the models below would read as another type",
                f"Cast it, or declare all columns under models.{table}.columns in pipeline.yaml.",
            )
    casts = [f"{identifier(new.name)}::{new.type} AS {identifier(new.name)}" for new in lasting if new not in columns]
    return (f"SELECT * REPLACE ({', '.join(casts)}) FROM ({select}\n)" if casts else select), lasting
