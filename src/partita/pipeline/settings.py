"""The keys of `pipeline.yaml`. Locations and headers keep their `${NAME}` until the moment of use."""

from datetime import date, timedelta
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from partita.core import limits
from partita.core.grain import Grain
from partita.core.period import PartitionKey
from partita.pipeline import setting_types
from partita.pipeline.column_types import normalise_type
from partita.pipeline.environment import blocks_as_variables
from partita.pipeline.setting_types import Refusal, UnknownKey

Texts = Annotated[tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
"""A list, for which one entry alone may stand."""
Date = Annotated[date, BeforeValidator(setting_types.day)]
Days = Annotated[int, Field(ge=0, le=limits.RANGE_DAYS)]
SQLITE = "sqlite:///"
_PAGING_FORMS = "Write link, none, {page: PARAM}, {offset: PARAM} or {cursor: PATH, param: PARAM}."


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", populate_by_name=True, allow_inf_nan=False, defer_build=True)
    shorthand: ClassVar[str | None] = None
    """The key that text in place of the whole mapping stands for, as in `quantity: int`."""

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, given: Any) -> Any:
        if isinstance(given, str) and cls.shorthand:
            return {cls.shorthand: given}
        if not isinstance(given, dict):
            return {} if given is None else given
        known = [field.alias or name for name, field in cls.model_fields.items()]
        unknown = {key: UnknownKey(known) for key in given if key not in known and key not in cls.model_fields}
        return {key: value for key, value in given.items() if value is not None} | unknown


class ColumnSettings(Settings):
    shorthand = "type"

    type: Annotated[str, AfterValidator(normalise_type)]
    """As DuckDB prints it, once validated: `int` becomes `INTEGER`, and `text` becomes `VARCHAR`."""
    aliases: Texts = ()
    optional: bool = False
    path: str | None = None
    nulls: Texts | None = None
    """In place of the source's."""


class Paging(Settings):
    none: bool = False
    """What looks like the name of a next page is something else."""
    link: bool = False
    page: str | None = None
    offset: str | None = None
    cursor: str | None = None
    param: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _read_link(cls, given: Any) -> Any:
        if isinstance(given, str) and given not in ("link", "none"):
            raise Refusal(f"{given!r} is no way of paging", _PAGING_FORMS)
        return {given: True} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _check_one_way(self) -> "Paging":
        ways = self.none + self.link + bool(self.page) + bool(self.offset) + bool(self.cursor)
        if ways != 1 or (self.param and not self.cursor):
            raise Refusal("it must name exactly one way of paging", _PAGING_FORMS)
        return self


class OAuthSettings(Settings):
    """The client credentials grant."""

    token_url: str
    client_id: str
    client_secret: str
    scope: Texts = ()
    params: dict[str, str] = {}
    """Other fields of the request for a token, such as `audience`."""


class _WithSecrets(Settings):
    @model_validator(mode="before")
    @classmethod
    def _read_blocks(cls, given: Any) -> Any:
        return blocks_as_variables(given)


class SourceSettings(_WithSecrets):
    columns: dict[str, ColumnSettings]
    key: Texts = ()

    path: str | None = None
    database: str | None = None
    table: str | None = None
    query: str | None = None
    allow_row_security: bool = False
    url: str | None = None
    method: Annotated[Literal["GET", "POST"], BeforeValidator(lambda value: str(value).upper())] | None = None
    body: str | None = None
    """JSON text."""
    headers: dict[str, str] = {}
    oauth: OAuthSettings | None = None
    records: str | None = None
    total: str | None = None
    paging: Paging | None = None
    allow_duplicates: bool = False
    python: Annotated[str, AfterValidator(setting_types.function)] | None = None
    dlt: Annotated[str, AfterValidator(setting_types.function)] | None = None
    resource: str | None = None

    every: Grain = Grain.DAY
    start: Date | None = None
    end: Date | None = None
    delay: Annotated[str, BeforeValidator(setting_types.delay)] | None = None
    date_column: str | None = None
    capture: Literal["snapshot", "changes"] | None = None
    cursor: str | None = None
    overlap: Annotated[float, Field(ge=0)] | None = None
    """Has no effect. Pipelines of 0.1.0 may have it."""

    missing: Literal["fail", "skip"] = "fail"
    allow_empty: bool = False
    bad_rows: int = Field(default=0, ge=0)
    late_days: Days = 3
    timeout_seconds: float = Field(default=60, gt=0)
    nulls: Texts = ()
    encoding: Annotated[str, AfterValidator(setting_types.encoding)] = "utf-8"
    decimal: Literal[".", ","] = "."
    thousands: Literal[",", ".", " ", "'"] | None = None
    format: Literal["csv", "tsv", "json", "jsonl", "parquet", "xlsx"] | None = None
    allow_totals: bool = False
    date_format: Annotated[str | tuple[str, ...] | None, BeforeValidator(setting_types.date_formats)] = None
    negatives: Literal["brackets"] | None = None
    sheet: str | None = None
    header: bool = True
    short_rows: bool = False
    verbatim: bool = False

    def for_column(self, name: str) -> "SourceSettings":
        nulls = self.columns[name].nulls
        return self if nulls is None else self.model_copy(update={"nulls": nulls})

    @property
    def date_formats(self) -> tuple[str, ...]:
        formats = self.date_format or ()
        return (formats,) if isinstance(formats, str) else formats

    @property
    def has_location(self) -> bool:
        """False for a source that only the registry's code defines."""
        return bool(self.path or self.database or self.url or self.function)

    @property
    def function(self) -> str | None:
        """The `module:function` that gives its rows, or its dlt source."""
        return self.python or self.dlt

    @property
    def request(self) -> str | None:
        """The texts of an API's request in which dates may stand."""
        return f"{self.url} {self.body}" if self.body else self.url

    @property
    def has_checksums(self) -> bool:
        """Whether each run looks for old periods whose rows have changed."""
        return bool(self.database and self.cursor and self.date_column and not self.capture)

    def spans(self, period: PartitionKey) -> bool:
        """Whether any of the period lies between the source's own `start` and `end`."""
        return period is None or not (self.start or self.end) or period.has_day_between(self.start, self.end)

    @property
    def time_to_deliver(self) -> timedelta:
        return setting_types.duration(self.delay) if self.delay else timedelta()

    @property
    def is_watched(self) -> bool:
        """Files that every command can look at, as against sources that a run has to ask."""
        return self.path is not None and self.capture is None


class ModelSettings(Settings):
    shorthand = "kind"

    kind: Literal["full", "partitioned", "upsert", "scd2"] = "full"
    every: Grain = Grain.DAY
    partial: bool = False
    allow_gaps: bool = False
    optional_inputs: Texts | None = None
    lookback: Days = 0
    date_column: str | None = None
    columns: dict[str, ColumnSettings] = {}

    from_: str | None = Field(default=None, alias="from")
    key: Texts = ()
    order_by: Texts = ()
    feed: Literal["snapshot", "changes"] | None = None
    deleted: str | None = None
    track: Texts | None = None
    effective: str | None = None
    valid_to: Literal["exclusive", "inclusive"] = "exclusive"


class TargetSettings(_WithSecrets):
    shorthand = "type"

    type: Literal["duckdb", "parquet", "postgres", "iceberg"]
    path: str | None = None
    database: str | None = None
    schema_: str = Field(default="public", alias="schema")
    mode: Literal["overwrite", "append"] = "overwrite"
    catalog: dict[str, Annotated[Any, AfterValidator(setting_types.catalog_property)]] = {}
    """An Iceberg catalog's `name`, and its properties as pyiceberg takes them."""
    namespace: str | None = None
    tables: Texts | None = None

    @property
    def file(self) -> str | None:
        """Its `path`, or that of its SQLite catalog."""
        uri = str(self.catalog.get("uri"))
        return uri.removeprefix(SQLITE) if uri.startswith(SQLITE) else self.path

    def __str__(self) -> str:
        return f"{self.type} {self.path or self.namespace or self.schema_}"


class DbtSettings(Settings):
    shorthand = "project"

    project: str = "."
    executable: str = "dbt"
    target: str = "prod"
    """What `target.name` is. The user's profile is never read."""
    exclude: Texts = ()


class PipelineSettings(Settings):
    name: Annotated[str, AfterValidator(setting_types.pipeline_name)]
    timezone: Annotated[str, AfterValidator(setting_types.timezone)] = "UTC"
    start: Date
    end: Date | None = None
    schedule: Annotated[str, AfterValidator(setting_types.cron)] | None = None
    protected: bool = False
    vars: dict[str, Any] = {}
    dbt: DbtSettings | None = None
    sources: dict[str, SourceSettings] = {}
    models: dict[str, ModelSettings] = {}
    targets: tuple[TargetSettings, ...] = (TargetSettings(type="duckdb", path="warehouse.duckdb"),)
