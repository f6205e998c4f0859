"""The registry's tables. A `day` is a period of any grain, or NULL. Columns named `*_json` hold JSON as text."""

from datetime import date, datetime

from sqlalchemy import BigInteger, Dialect, Index, Integer, MetaData, String, TypeDecorator, UniqueConstraint
from sqlmodel import Field, SQLModel

from partita.core.period import PartitionKey, Period, key_text, parse_key

# SQLite counts a primary key up by itself only if it is called INTEGER.
Id = BigInteger().with_variant(Integer, "sqlite")


class PeriodType(TypeDecorator[Period]):
    """A period as its key. Keys do not sort by time, so queries only test them for equality."""

    impl = String
    cache_ok = True

    def process_bind_param(self, value: PartitionKey, dialect: Dialect) -> str | None:
        return key_text(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> PartitionKey:
        return parse_key(value)


class Row(SQLModel):
    # Its own, since a user's Python model may use SQLModel too.
    metadata = MetaData()


class PipelineRow(Row, table=True):
    __tablename__ = "pipeline"

    name: str = Field(primary_key=True)
    number: int = 0
    """Of the newest publication."""
    writer: str = ""
    """The token of the last writer to take the lock. Every write checks it, as a fence."""
    holder: str = ""
    """Who that is, for those who wait."""
    stamp: str | None = None
    """Random, and new after each write that may change main's snapshot. What was read under it still holds."""


class RunRow(Row, table=True):
    __tablename__ = "run"
    __table_args__ = (Index("ix_run_by_id", "pipeline", "run_id"), Index("ix_run_by_status", "pipeline", "status"))

    id: int | None = Field(default=None, primary_key=True, sa_type=Id)
    pipeline: str = Field(foreign_key="pipeline.name")
    run_id: str
    """The flow run's id, if there was a server. Prefect's retry reuses it, so it may occur twice."""
    command: str
    request_json: str
    status: str
    """`running`, `completed`, `failed`, `cancelled`, `suspended` or `crashed`."""
    git_commit: str | None = None
    started_at: datetime
    ended_at: datetime | None = None
    number: int
    """Of the newest publication when it ended: its own, if it published."""
    undoes: str | None = None
    outcome_json: str | None = None
    error: str | None = None
    flow_run_id: str | None = None
    """None until Prefect has the run and its events. It differs from `run_id` if the run was made with no server."""
    branch: str | None = None
    """The branch that it worked on. NULL for main."""
    user_name: str | None = None


class VersionRow(Row, table=True):
    __tablename__ = "transform_version"
    __table_args__ = (UniqueConstraint("pipeline", "table_name", "label", name="uq_transform_version"),)

    id: int | None = Field(default=None, primary_key=True, sa_type=Id)
    pipeline: str = Field(foreign_key="pipeline.name")
    table_name: str
    label: str
    digest: str
    language: str
    code: str
    settings_json: str
    git_commit: str | None = None
    created_at: datetime


class DeliveryRow(Row, table=True):
    """Append-only. An empty digest records that nothing was delivered."""

    __tablename__ = "delivery"
    __table_args__ = (Index("ix_delivery_by_partition", "pipeline", "table_name", "day"),)

    id: int | None = Field(default=None, primary_key=True, sa_type=Id)
    pipeline: str = Field(foreign_key="pipeline.name")
    table_name: str
    day: Period | None = Field(default=None, sa_type=PeriodType)
    digest: str
    parts_json: str
    cursor: str | None = None
    early: bool = False
    cut: str = ""
    """With `query`, the source's `FetchSettings` at the time."""
    query: str = ""
    run_id: str
    received_at: datetime
    branch_id: str | None = None
    """Set while only that branch sees it."""


class BuildRow(Row, table=True):
    """A rebuild with the same rows has a row of its own, which names the older file."""

    __tablename__ = "build"
    __table_args__ = (Index("ix_build_by_partition", "pipeline", "table_name", "day"),)

    id: int | None = Field(default=None, primary_key=True, sa_type=Id)
    pipeline: str = Field(foreign_key="pipeline.name")
    table_name: str
    day: Period | None = Field(default=None, sa_type=PeriodType)
    version: str
    dated_inputs: str
    lookup_inputs: str
    delivery_id: int | None = Field(default=None, foreign_key="delivery.id", sa_type=Id)
    file_key: str
    sha256: str
    rows_in: int = Field(sa_type=BigInteger)
    rows_out: int = Field(sa_type=BigInteger)
    rows_dropped: int = Field(sa_type=BigInteger)
    incomplete: bool = False
    columns_json: str
    timeline_json: str | None = None
    details_json: str
    seconds: float
    run_id: str
    created_at: datetime
    collected: bool = False
    """`gc` has freed its file."""


class BuildInputRow(Row, table=True):
    """One row for each table that a build read, however many of its days."""

    __tablename__ = "build_input"

    build_id: int = Field(foreign_key="build.id", primary_key=True, sa_type=Id)
    position: int = Field(primary_key=True)
    table_name: str
    role: str
    first_day: Period | None = Field(default=None, sa_type=PeriodType)
    last_day: Period | None = Field(default=None, sa_type=PeriodType)
    partitions: int
    absent: int
    """Days that it would have read, had they been published."""
    rows: int = Field(sa_type=BigInteger)
    digest: str
    input_build_id: int | None = Field(default=None, foreign_key="build.id", sa_type=Id)
    """Set if it read exactly one build."""


class CheckRow(Row, table=True):
    """The rows of one verdict share `build_id`, `run_id` and `suite`, and count `position` from 0."""

    __tablename__ = "check_result"

    id: int | None = Field(default=None, primary_key=True, sa_type=Id)
    build_id: int = Field(foreign_key="build.id", index=True, sa_type=Id)
    run_id: str
    suite: str
    position: int
    check_name: str
    column_name: str | None = None
    severity: str
    passed: bool
    blocks: bool
    rows: int = Field(sa_type=BigInteger)
    expected: str
    observed: str
    examples_json: str
    failing_rows_json: str | None = None


class PublicationRow(Row, table=True):
    """Append-only: where one partition pointed from publication `number` on."""

    __tablename__ = "publication"
    __table_args__ = (
        Index("ix_publication_by_run", "pipeline", "run_id"),
        Index("ix_publication_by_partition", "pipeline", "table_name", "day"),
    )

    id: int | None = Field(default=None, primary_key=True, sa_type=Id)
    pipeline: str = Field(foreign_key="pipeline.name")
    number: int
    run_id: str
    table_name: str
    day: Period | None = Field(default=None, sa_type=PeriodType)
    action: str
    """`published` (another build), `withdrawn`, `verified` (another proof) or `checked` (neither)."""
    build_id: int | None = Field(default=None, foreign_key="build.id", sa_type=Id)
    proof_id: int | None = Field(default=None, foreign_key="build.id", sa_type=Id)
    suite: str
    hold_json: str | None = None
    partial: bool | None = None
    """More of the period was to come when these rows were published."""
    previous_id: int | None = Field(default=None, foreign_key="publication.id", sa_type=Id)
    created_at: datetime


class HeadRow(Row, table=True):
    """Each partition's newest publication, so that reading the catalog does not read its history."""

    __tablename__ = "head"

    pipeline: str = Field(foreign_key="pipeline.name", primary_key=True)
    table_name: str = Field(primary_key=True)
    day_key: str = Field(primary_key=True)
    """The period, or empty: a primary key cannot be NULL."""
    publication_id: int = Field(foreign_key="publication.id", sa_type=Id)


class FailureRow(Row, table=True):
    """A partition's last try, if it failed."""

    __tablename__ = "failure"

    pipeline: str = Field(foreign_key="pipeline.name", primary_key=True)
    table_name: str = Field(primary_key=True)
    day_key: str = Field(primary_key=True)
    recipe_json: str
    stage: str
    error: str
    command: str
    run_id: str
    suite: str
    build_id: int | None = Field(default=None, foreign_key="build.id", sa_type=Id)


class DecisionRow(Row, table=True):
    __tablename__ = "decision"

    id: int | None = Field(default=None, primary_key=True, sa_type=Id)
    pipeline: str = Field(foreign_key="pipeline.name")
    table_name: str
    day: Period | None = Field(default=None, sa_type=PeriodType)
    ruling: str
    subject: str
    reason: str
    created_at: datetime
    ended_at: datetime | None = None
    """When other data was delivered, or a skip was taken back."""
    branch_id: str | None = None
    """Set while only that branch sees it."""


class CodeRow(Row, table=True):
    """Append-only: the code that main runs for one table from now on."""

    __tablename__ = "published_code"
    __table_args__ = (Index("ix_published_code_by_table", "pipeline", "table_name"),)

    id: int | None = Field(default=None, primary_key=True, sa_type=Id)
    pipeline: str = Field(foreign_key="pipeline.name")
    table_name: str
    run_id: str
    code_json: str | None = None
    """A `TableCode`. NULL if the table has left the pipeline."""
    retired_json: str
    created_at: datetime


class BranchRow(Row, table=True):
    """The fields of a `Branch`."""

    __tablename__ = "branch"

    pipeline: str = Field(foreign_key="pipeline.name", primary_key=True)
    name: str = Field(primary_key=True)
    id: str
    run_id: str
    checkout: str
    user_name: str
    base: int
    base_code: int = Field(sa_type=Id)
    first_code: int = Field(sa_type=Id)
    code_json: str
    changes_json: str
    created_at: datetime
    updated_at: datetime


class ClosureRow(Row, table=True):
    """Append-only."""

    __tablename__ = "closure"

    id: int | None = Field(default=None, primary_key=True, sa_type=Id)
    pipeline: str = Field(foreign_key="pipeline.name")
    action: str
    """`close` (through `day`), `reopen` (from `day`) or `restate` (a publish changed closed periods, up to `day`)."""
    day: date
    tables_json: str
    reason: str
    user_name: str
    run_id: str | None = None
    created_at: datetime
