"""The newest row per key. Only the keys that the new periods touch are ranked, hashed and written."""

from partita.core.build import Build, BuildFile, KeyedDetails, Timeline
from partita.core.grain import Grain
from partita.core.schema import Column
from partita.core.sql import identifier
from partita.jobs import BuildSpec
from partita.pipeline.spec import Table
from partita.storage.periods import period_start
from partita.storage.relations import scan
from partita.storage.segments import amend
from partita.storage.session import DuckDBSession
from partita.storage.slices import SINCE, UNTIL
from partita.transforms.columns import require_time_of_day
from partita.transforms.feed import DELIVERED, HASH, RANK, Feed, history_of, listed, select_newest
from partita.transforms.hashing import content_text, has_json, row_text
from partita.transforms.timeline import as_of_timeline, combine_by_period, split_timeline


def build_upsert(table: Table, session: DuckDBSession, spec: BuildSpec) -> Build:
    base = spec.base
    feed = Feed(table, spec, base.file.columns if base else (), session)
    dates = feed.date_column(table.model.date_column, "date_column") if table.model.date_column else None
    if dates:
        require_time_of_day(dates, table.model.every)
    feed.refuse_nulls(dates, table.model.every)
    applied = _find_winners(feed, _find_standing(feed, base, session), session)
    if base:
        session.db.execute(
            "CREATE OR REPLACE TEMP TABLE winners AS "
            f"FROM winners SEMI JOIN (FROM winners WHERE _partita_new) USING ({listed(feed.key)})"
        )
    keyed = KeyedDetails(schemas=feed.schemas, changes_applied=applied, changes_skipped=feed.rows - applied)
    if dates:
        file, timeline = _write_partitioned(feed, dates, table.model.every, base, session)
        keyed = keyed._replace(timeline=timeline, date_column=dates.name)
    else:
        file, history, timeline = _write_unpartitioned(feed, base, session)
        keyed = keyed._replace(timeline=timeline, history=history)
    return Build(None, file, feed.rows_with_base, feed.rows_with_base - file.rows, keyed=keyed)


def _find_standing(feed: Feed, base: Build | None, session: DuckDBSession) -> str:
    """Fill `standing` with the base's row of each key in the feed. Returns them as delivered before every new one."""
    if history := history_of(base):
        span = Column(SINCE, feed.delivered.type), Column(UNTIL, feed.delivered.type)
        kept, delivered = f"FROM ({feed.select_kept(history, *span)}) WHERE {UNTIL} IS NULL", SINCE
    else:
        kept, delivered = feed.select_kept(base.file if base else None), feed.never
    session.db.execute(
        f"CREATE OR REPLACE TEMP TABLE standing AS FROM ({kept}) SEMI JOIN ({feed.select()}) USING ({listed(feed.key)})"
    )
    return f"SELECT {listed(feed.columns)}, {delivered} AS {DELIVERED} FROM standing"


def _find_winners(feed: Feed, standing: str, session: DuckDBSession) -> int:
    """Fill `winners` with each row that changed a touched key, the base's own included. Returns how many are new."""
    key = listed(feed.key)
    rows = f"SELECT *, true AS _partita_new FROM ({feed.select()}) UNION ALL SELECT *, false FROM ({standing})"
    feed.refuse_order_of_text(rows)
    newest = select_newest(rows, key, feed.order or [feed.delivered])
    if has_json(feed.columns):
        # Tied rows whose JSON differs only in the order of keys are one row.
        newest = f"""FROM ({newest}) QUALIFY 1 = row_number() OVER (
            PARTITION BY {key}, {RANK}, {content_text(feed.columns)} ORDER BY {DELIVERED}, {row_text(feed.columns)})"""
    session.db.execute(
        f"""CREATE OR REPLACE TEMP TABLE winners AS
        SELECT *, lag({HASH}) OVER earlier AS _partita_replaced, lag({DELIVERED}) OVER earlier AS _partita_before,
            {RANK} = lag({RANK}) OVER earlier AS _partita_tied
        FROM (SELECT *, md5_number({row_text(feed.columns)}) AS {HASH} FROM ({newest}))
        WINDOW earlier AS (PARTITION BY {key} ORDER BY {DELIVERED})
        QUALIFY {HASH} IS DISTINCT FROM _partita_replaced"""
    )
    feed.refuse_ties(
        "winners",
        "_partita_tied",
        ", ".join(
            f"their {feed.grain}" if column == feed.delivered else column.name
            for column in feed.order or [feed.delivered]
        ),
        f"Correct the data, or add to `order_by` a column that tells them apart (`_partition` is the {feed.grain}).",
    )
    applied = session.count("FROM winners WHERE _partita_new")
    return int(applied)


def _write_unpartitioned(
    feed: Feed, base: Build | None, session: DuckDBSession
) -> tuple[BuildFile, BuildFile, Timeline]:
    key, fields = listed(feed.key), listed(feed.columns)
    changes = combine_by_period(
        session,
        f"SELECT {DELIVERED}, xor({HASH}, coalesce(_partita_replaced, 0)) FROM winners WHERE _partita_new",
        feed.resolution,
    )
    spans = session.write(
        f"SELECT {fields}, {DELIVERED} AS {SINCE}, "
        f"lead({DELIVERED}) OVER (PARTITION BY {key} ORDER BY {DELIVERED}) AS {UNTIL} FROM winners"
    )
    history = amend(session, history_of(base), f"FROM standing SEMI JOIN winners USING ({key})", spans)
    newest = session.write(f"SELECT {fields} FROM {scan(spans.path)} WHERE {UNTIL} IS NULL ORDER BY {key}")
    old = base.file if base else None
    replaced = f"FROM ({feed.select_kept(old)}) SEMI JOIN standing USING ({key}) SEMI JOIN winners USING ({key})"
    file = amend(session, old, replaced, newest, [column.name for column in feed.key])
    return file, history, as_of_timeline(changes, feed.schemas, base.timeline if base else ())


def _write_partitioned(
    feed: Feed, dates: Column, grain: Grain, base: Build | None, session: DuckDBSession
) -> tuple[BuildFile, Timeline]:
    key = listed(feed.key)
    newest = f"SELECT {key}, max({DELIVERED}) AS {DELIVERED} FROM winners GROUP BY ALL"
    latest = f"FROM winners SEMI JOIN ({newest}) USING ({key}, {DELIVERED})"
    written = session.write(f"SELECT {listed(feed.columns)} FROM ({latest})")
    file = amend(session, base.file if base else None, f"FROM standing SEMI JOIN winners USING ({key})", written)
    moved = f"FROM winners WHERE NOT _partita_new UNION ALL {latest}"
    changes = combine_by_period(
        session, f"SELECT {period_start(identifier(dates.name), grain)}, {HASH} FROM ({moved})", grain
    )
    earlier, earlier_schema = (base.timeline, base.keyed.schemas[-1][1]) if base and base.keyed else ((), "0")
    return file, split_timeline(changes, feed.schemas[-1][1], earlier, earlier_schema)
