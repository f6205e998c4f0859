"""The keys of `pipeline.yaml`. Locations and headers keep their `${NAME}` until the moment of use."""

from datetime import date
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", populate_by_name=True)


class ColumnSettings(Settings):
    type: str
    """As DuckDB prints it, once validated: `int` becomes `INTEGER`, and `text` becomes `VARCHAR`."""
    aliases: tuple[str, ...] = ()
    optional: bool = False
    path: str | None = None


class Paging(Settings):
    link: bool = False
    page: str | None = None
    cursor: str | None = None
    param: str | None = None


class SourceSettings(Settings):
    columns: dict[str, ColumnSettings]

    path: str | None = None
    database: str | None = None
    table: str | None = None
    query: str | None = None
    url: str | None = None
    headers: dict[str, str] = {}
    records: str | None = None
    total: str | None = None
    paging: Paging | None = None
    python: str | None = None

    date_column: str | None = None
    capture: Literal["snapshot", "changes"] | None = None
    cursor: str | None = None
    overlap: float | None = None
    """How far below the highest cursor seen a capture starts: seconds for a time, else units of the column."""

    missing: Literal["fail", "skip"] = "fail"
    allow_empty: bool = False
    bad_rows: int = 0
    late_days: int = 3
    timeout_seconds: float = 60
    nulls: tuple[str, ...] = ()
    encoding: str = "utf-8"
    decimal: Literal[".", ","] = "."
    date_format: str | None = None
    sheet: str | None = None

    @property
    def is_watched(self) -> bool:
        """Files that every command can look at, as against sources that a run has to ask."""
        return self.path is not None and self.capture is None


class ModelSettings(Settings):
    kind: Literal["full", "partitioned", "upsert", "scd2"] = "full"
    allow_gaps: bool = False
    lookback: int = 0
    date_column: str | None = None
    columns: dict[str, ColumnSettings] = {}

    from_: str | None = Field(default=None, alias="from")
    key: tuple[str, ...] = ()
    order_by: tuple[str, ...] = ()
    feed: Literal["snapshot", "changes"] | None = None
    deleted: str | None = None
    track: tuple[str, ...] | None = None
    effective: str | None = None
    valid_to: Literal["exclusive", "inclusive"] = "exclusive"


class TargetSettings(Settings):
    type: Literal["duckdb", "parquet", "postgres"]
    path: str | None = None
    database: str | None = None
    schema_: str = Field(default="public", alias="schema")
    mode: Literal["overwrite", "append"] = "overwrite"
    tables: tuple[str, ...] | None = None


class PipelineSettings(Settings):
    name: str
    timezone: str = "UTC"
    start: date
    end: date | None = None
    schedule: str | None = None
    vars: dict[str, Any] = {}
    sources: dict[str, SourceSettings] = {}
    models: dict[str, ModelSettings] = {}
    targets: tuple[TargetSettings, ...] = (TargetSettings(type="duckdb", path="warehouse.duckdb"),)
