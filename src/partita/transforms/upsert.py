"""The newest row per key. Only the keys that the new days touch are ranked and hashed; the rest are copied."""

from datetime import date

from partita.core.build import Build, KeyedDetails, Timeline
from partita.core.schema import Column
from partita.core.sql import identifier, literal
from partita.jobs import BuildSpec
from partita.pipeline.spec import Table
from partita.storage.relations import scan
from partita.storage.session import DuckDBSession, ScratchFile
from partita.storage.slices import SINCE, UNTIL
from partita.transforms.feed import DAY, HASH, RANK, Feed, history_of, listed, select_newest
from partita.transforms.hashing import content_text, has_json, row_text
from partita.transforms.timeline import as_of_timeline, combine_by_day, daily_timeline

_SPAN = (Column(SINCE, "DATE"), Column(UNTIL, "DATE"))


def build_upsert(table: Table, session: DuckDBSession, spec: BuildSpec) -> Build:
    base = spec.base
    feed = Feed(table, spec, base.file.columns if base else (), session)
    dates = feed.date_column(table.model.date_column, "date_column") if table.model.date_column else None
    feed.refuse_nulls(dates)
    applied = _find_winners(feed, _select_standing(feed, base), session)
    keyed = KeyedDetails(schemas=feed.schemas, changes_applied=applied, changes_skipped=feed.rows - applied)
    if dates:
        written, timeline = _write_partitioned(feed, dates, base, session)
        keyed = keyed._replace(timeline=timeline, date_column=dates.name)
    else:
        written, history, timeline = _write_unpartitioned(feed, base, session)
        keyed = keyed._replace(timeline=timeline, history=history.as_build_file())
    return Build(None, written.as_build_file(), feed.rows_with_base, feed.rows_with_base - written.rows, keyed=keyed)


def _select_standing(feed: Feed, base: Build | None) -> str:
    """The base's rows, each with a day before every new one."""
    if history := history_of(base):
        kept = feed.select_kept(history, *_SPAN)
        return f"SELECT {listed(feed.columns)}, {SINCE} AS {DAY.name} FROM ({kept}) WHERE {UNTIL} IS NULL"
    return f"SELECT *, {literal(date.min)} AS {DAY.name} FROM ({feed.select_kept(base.file if base else None)})"


def _find_winners(feed: Feed, existing: str, session: DuckDBSession) -> int:
    """Fill `winners` with each row that changed a touched key, the base's own included. Returns how many are new."""
    key = listed(feed.key)
    touched = f"FROM ({existing}) SEMI JOIN ({feed.select()}) USING ({key})"
    rows = f"SELECT *, true AS _partita_new FROM ({feed.select()}) UNION ALL SELECT *, false FROM ({touched})"
    newest = select_newest(rows, key, feed.order or [DAY])
    if has_json(feed.columns):
        # Tied rows whose JSON differs only in the order of keys are one row.
        newest = f"""FROM ({newest}) QUALIFY 1 = row_number() OVER (
            PARTITION BY {key}, {RANK}, {content_text(feed.columns)} ORDER BY {DAY.name}, {row_text(feed.columns)})"""
    session.db.execute(
        f"""CREATE OR REPLACE TEMP TABLE winners AS
        SELECT *, lag({HASH}) OVER earlier AS _partita_replaced, lag({DAY.name}) OVER earlier AS _partita_before,
            {RANK} = lag({RANK}) OVER earlier AS _partita_tied
        FROM (SELECT *, md5_number({row_text(feed.columns)}) AS {HASH} FROM ({newest}))
        WINDOW earlier AS (PARTITION BY {key} ORDER BY {DAY.name})
        QUALIFY {HASH} IS DISTINCT FROM _partita_replaced"""
    )
    feed.refuse_ties(
        "winners",
        "_partita_tied",
        ", ".join("their day" if column == DAY else column.name for column in feed.order or [DAY]),
        "Correct the data, or add to `order_by` a column that tells them apart (`_partition` is the day).",
    )
    [(applied,)] = session.db.execute("SELECT count(*) FROM winners WHERE _partita_new").fetchall()
    return int(applied)


def _write_unpartitioned(
    feed: Feed, base: Build | None, session: DuckDBSession
) -> tuple[ScratchFile, ScratchFile, Timeline]:
    key, fields = listed(feed.key), listed(feed.columns)
    kept = feed.select_kept(history_of(base), *_SPAN)
    history = session.write(
        f"""FROM ({kept}) WHERE {UNTIL} IS NOT NULL
        UNION ALL FROM (FROM ({kept}) WHERE {UNTIL} IS NULL) ANTI JOIN winners USING ({key})
        UNION ALL SELECT {fields}, {DAY.name}, lead({DAY.name}) OVER (PARTITION BY {key} ORDER BY {DAY.name})
        FROM winners"""
    )
    written = session.write(f"SELECT {fields} FROM {scan(history.path)} WHERE {UNTIL} IS NULL ORDER BY {key}")
    changes = combine_by_day(
        session, f"SELECT {DAY.name}, xor({HASH}, coalesce(_partita_replaced, 0)) FROM winners WHERE _partita_new"
    )
    return written, history, as_of_timeline(changes, feed.schemas, base.timeline if base else ())


def _write_partitioned(
    feed: Feed, dates: Column, base: Build | None, session: DuckDBSession
) -> tuple[ScratchFile, Timeline]:
    key = listed(feed.key)
    last_days = f"SELECT {key}, max({DAY.name}) AS {DAY.name} FROM winners GROUP BY ALL"
    latest = f"FROM winners SEMI JOIN ({last_days}) USING ({key}, {DAY.name})"
    written = session.write(
        f"FROM ({feed.select_kept(base.file if base else None)}) ANTI JOIN winners USING ({key}) "
        f"UNION ALL SELECT {listed(feed.columns)} FROM ({latest})"
    )
    # A base row that still stands leaves and comes back, which cancels out.
    moved = f"FROM winners WHERE NOT _partita_new UNION ALL {latest}"
    changes = combine_by_day(session, f"SELECT {identifier(dates.name)}::DATE, {HASH} FROM ({moved})")
    earlier, earlier_schema = (base.timeline, base.keyed.schemas[-1][1]) if base and base.keyed else ((), "0")
    return written, daily_timeline(changes, feed.schemas[-1][1], earlier, earlier_schema)
