"""What a dlt resource yields, as the rows that a Python source returns."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
from pydantic import BaseModel

from partita.core.errors import PartitaError
from partita.core.redaction import without
from partita.pipeline.settings import SourceSettings
from partita.sources.casting.json_text import encode
from partita.sources.formats import headers
from partita.sources.http.credentials import Credentials
from partita.sources.http.inner_pages import check_inner_pages
from partita.sources.http.masking import masked_table
from partita.sources.http.pages import Page
from partita.sources.remote.frames import as_table


def as_rows(items: Sequence[Any], source: SourceSettings, credentials: Credentials) -> Any:
    """Records, or one Arrow table."""
    items = [item.model_dump(by_alias=True) if isinstance(item, BaseModel) else item for item in items]
    if all(isinstance(item, Mapping) for item in items):
        declared = declared_keys(source)
        page = Page(items, items)
        check_inner_pages(page, source)
        return _masked([_row(item, declared) for item in items], credentials.to_hide_in(page))
    if odd := [item for item in items if not hasattr(item, "__arrow_c_stream__")]:
        cause = f"the resource yielded a value of type {type(odd[0]).__name__}"
        raise PartitaError(cause, "Yield only dicts, or only Arrow tables and pandas frames.")
    try:
        table = pa.concat_tables([as_table(item, source) for item in items], promote_options="default")
    except pa.ArrowException as error:
        raise PartitaError(f"the resource's tables do not fit together: {error}", "Yield dicts instead.") from None
    if masked_table(table, credentials.candidates) is table:
        return table
    records = table.to_pylist()
    return masked_table(table, credentials.to_hide_in(Page(records, records)))


def declared_keys(source: SourceSettings) -> set[str]:
    """The keys of a record that a declared column may come from, as `headers.loose` has them."""
    spellings = [each for name, column in source.columns.items() for each in headers.spellings(name, column)]
    return {headers.loose(key) for each in spellings for key in (each, each.partition(".")[0])}


def _masked(rows: list[dict[str, Any]], credentials: set[str]) -> list[dict[str, Any]]:
    texts = "\n".join(value for row in rows for value in row.values() if isinstance(value, str)) if credentials else ""
    hide = partial(without, credentials, only_whole=True)
    if hide(texts) == texts:
        return rows
    return [{key: hide(value) if isinstance(value, str) else value for key, value in row.items()} for row in rows]


def _row(record: Mapping[Any, Any], declared: set[str]) -> dict[str, Any]:
    row = {str(key): encode(value) if isinstance(value, dict | list) else value for key, value in record.items()}
    # An error message or an envelope in place of a record would otherwise be a row of NULLs.
    if declared.isdisjoint(map(headers.loose, row)):
        raise PartitaError(
            f"a record has none of the declared columns; it has {', '.join(list(row)[:30]) or 'no keys'}",
            "Check `resource`, and its `data_selector`. Columns keep the names that the records have.",
        )
    return row
