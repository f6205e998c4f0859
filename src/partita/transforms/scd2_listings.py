"""What the daily lists of an scd2's feed imply: the keys that go, and the dates that are taken back."""

from collections.abc import Sequence

from partita.core.schema import Column
from partita.core.sql import identifier, literal
from partita.storage.session import DuckDBSession
from partita.transforms.feed import DELIVERED, Feed, listed
from partita.transforms.hashing import content_text

ABSENT = Column("_partita_absent", "BOOLEAN")
RESTATED = Column("_partita_restated", "BOOLEAN")
"""True in a second copy of a snapshot's row whose date went backwards or was postponed. The copy starts as a returning
key does."""
STATE = "_partita_state"
"""The hash of a row's tracked columns, or NULL for an absence or a deletion."""
SPELL = "_partita_spell"
"""The day of the key's last absence or restatement, which names one unbroken run of listings."""


def _as_restated(rows: str) -> str:
    return f"SELECT *, false AS {ABSENT.name}, true AS {RESTATED.name} FROM ({rows})"


class Listings:
    def __init__(
        self, feed: Feed, kept: str, effective: Column | None, tracked: Sequence[Column], session: DuckDBSession
    ) -> None:
        self._feed, self._effective, self._tracked, self._session = feed, effective, tracked, session
        self._key = listed(feed.key)
        self._first_day = literal(feed.builds[0].period if feed.builds else None)
        self.kept = kept
        """The log of the earlier build."""

    def select_rows(self) -> str:
        return f"FROM ({self.kept}) UNION ALL BY NAME SELECT *, false AS {ABSENT.name} FROM ({self._feed.select()})"

    def narrow_kept_rows(self, closes_keys: bool) -> None:
        """To the keys that the feed lists or may lose. Without `effective`, only a key's last entry matters."""
        key, day = self._key, DELIVERED
        touched = f"SELECT {key} FROM ({self._feed.select()})"
        if closes_keys:
            touched += f" UNION ALL SELECT {key} FROM ({self._select_live()})"
        rows = f"FROM ({self.kept}) SEMI JOIN ({touched}) USING ({key})"
        if not self._effective:
            last = f"SELECT {key}, max({day}) AS {day} FROM ({rows}) GROUP BY {key}"
            rows = f"FROM ({self.kept}) SEMI JOIN ({last}) USING ({key}, {day})"
        self._session.db.execute(f"CREATE OR REPLACE TEMP TABLE kept AS {rows}")
        self.kept = "FROM kept"

    def _select_live(self) -> str:
        """The keys whose last entry is no absence, each with its day."""
        key, day = self._key, DELIVERED
        return f"SELECT {key}, max({day}) FROM ({self.kept}) GROUP BY {key} HAVING NOT arg_max({ABSENT.name}, {day})"

    def select_absences(self) -> str:
        """Each key on the first complete day that lacks it. A day with rejected rows proves no absence."""
        key, day = self._key, DELIVERED
        return f"""SELECT {key}, _partita_complete AS {day}, true AS {ABSENT.name}
            FROM (
                SELECT *, lead({day}) OVER (PARTITION BY {key} ORDER BY {day}) AS _partita_next
                FROM (SELECT {key}, {day} FROM ({self._feed.select()}) UNION ALL {self._select_live()})
            ) ASOF JOIN (SELECT unnest({self._complete_days()}) AS _partita_complete)
                ON {day} < _partita_complete
            WHERE _partita_next IS NULL OR _partita_complete < _partita_next"""

    def _complete_days(self) -> str:
        days = ", ".join(literal(build.period) for build in self._feed.builds if not build.incomplete)
        return f"[{days}]::{self._feed.delivered.type}[]"

    def select_restated(self) -> str:
        """Each key's newest row on a day that dates it earlier than the listing before did, and its rows that
        take the place of a postponed one."""
        assert self._effective
        key, day, effective = self._key, DELIVERED, identifier(self._effective.name)
        last_spell = f"""FROM ({self.select_with_spell(self.kept)})
            QUALIFY {SPELL} = max({SPELL}) OVER (PARTITION BY {key})"""
        listings = f"""SELECT {key}, max({day}) AS {day}, max({effective}) AS _partita_newest
            FROM ({last_spell}) GROUP BY {key}
            UNION ALL SELECT {key}, {day}, max({effective}) FROM ({self._feed.select()}) GROUP BY {key}, {day}
            UNION ALL SELECT {key}, {day}, NULL FROM ({self.select_absences()})"""
        # A time that lies ahead is mostly that of an edit, in a snapshot which was taken after its day.
        is_pending = (
            f"_partita_was >= {day} + INTERVAL 1 {self._feed.grain}" if self._effective.type == "DATE" else "false"
        )
        self._session.db.execute(
            f"""CREATE OR REPLACE TEMP TABLE redated AS
            SELECT *, lag(_partita_newest) OVER (PARTITION BY {key} ORDER BY {day}) AS _partita_was FROM ({listings})
            QUALIFY _partita_newest < _partita_was OR (_partita_newest > _partita_was AND {is_pending})"""
        )
        rows = f"FROM ({self._feed.select()}) JOIN redated USING ({key}, {day})"
        restated = f"{rows} WHERE {effective} = _partita_newest AND {effective} < _partita_was"
        if self._session.db.execute("FROM redated WHERE _partita_newest > _partita_was LIMIT 1").fetchall():
            restated += f""" UNION ALL {rows} SEMI JOIN ({self._select_postponed(rows)}) USING ({key}, {day})
                WHERE {effective} > _partita_was"""
        restated = f"SELECT * EXCLUDE (_partita_newest, _partita_was) FROM ({restated})"
        if self._effective.type == "DATE":
            restated = self._with_withdrawals(restated)
        return _as_restated(restated)

    def _with_withdrawals(self, restated: str) -> str:
        """Adds the days that lack an announced row other than the last, but list earlier and later ones.

        Such a day restates the row in effect and all that are to come. That starts a spell, so each round finds a
        key's next one."""
        assert self._effective
        key, day, effective, db = self._key, DELIVERED, identifier(self._effective.name), self._session.db
        ahead = f"{day} + INTERVAL 1 {self._feed.grain}"
        listed_rows = self.select_rows()
        db.execute(
            f"""CREATE OR REPLACE TEMP TABLE announcing AS SELECT {key} FROM ({listed_rows})
            WHERE {effective} >= {ahead} AND {effective} > {self._first_day}
            GROUP BY ALL HAVING min({effective}) < max({effective})"""
        )
        if not self._session.count("FROM announcing"):
            return restated
        db.execute(f"CREATE OR REPLACE TEMP TABLE withdrawing AS SELECT {key}, {day} FROM ({listed_rows}) LIMIT 0")
        restated = f"""FROM ({restated}) ANTI JOIN withdrawing USING ({key}, {day})
            UNION ALL BY NAME (
                FROM ({self._feed.select()}) SEMI JOIN withdrawing USING ({key}, {day})
                QUALIFY ({effective} < max({effective}) FILTER ({effective} <= {day}) OVER (PARTITION BY {key}, {day}))
                    IS NOT TRUE
            )"""
        rows = f"""FROM (
                {listed_rows} UNION ALL BY NAME {self.select_absences()} UNION ALL BY NAME {_as_restated(restated)}
            ) SEMI JOIN announcing USING ({key})"""
        found = f"""WITH spells AS MATERIALIZED ({self.select_with_spell(rows)}),
            announced AS (
                SELECT {key}, {SPELL}, {effective} AS _partita_date, min({day}) AS _partita_on
                FROM spells WHERE {effective} >= {ahead} GROUP BY ALL
            ), followed AS (
                SELECT *, min(_partita_on) OVER (
                    PARTITION BY {key}, {SPELL} ORDER BY _partita_date ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING
                ) AS _partita_followed FROM announced
            ), listings AS (
                SELECT {key}, {SPELL}, {day}, list({effective}) AS _partita_dates FROM spells
                WHERE {RESTATED.name} IS NOT TRUE AND list_contains({self._complete_days()}, {day}) GROUP BY ALL
            )
            SELECT {key}, min({day}) FROM (FROM listings ANTI JOIN withdrawing USING ({key}, {day}))
            JOIN followed USING ({key}, {SPELL})
            WHERE _partita_on < {day} AND _partita_followed < {day} AND _partita_date >= {ahead}
                AND _partita_date BETWEEN list_min(_partita_dates) AND list_max(_partita_dates)
                AND NOT list_contains(_partita_dates, _partita_date)
            GROUP BY ALL"""
        while db.execute(f"INSERT INTO withdrawing {found}").fetchall() != [(0,)]:
            pass
        return restated

    def _select_postponed(self, rows: str) -> str:
        """The keys and days among `rows` that no longer list a row whose date is yet to come.

        A feed may list only each key's latest row. So the day must have an earlier one too, or the same values.
        """
        assert self._effective
        key, day, effective = self._key, DELIVERED, identifier(self._effective.name)
        state = f"md5({content_text(self._tracked)})"
        order = "".join(f"{identifier(column.name)} DESC NULLS LAST, " for column in self._feed.order)
        announced = f"""SELECT {key}, _partita_on AS {day}, first({state} ORDER BY {order}{state}) AS {STATE}
            FROM (FROM ({self.kept}) UNION ALL BY NAME FROM ({self._feed.select()})) AS listing
            JOIN (SELECT {key}, {day} AS _partita_on, _partita_was FROM redated) USING ({key})
            WHERE {effective} = _partita_was AND listing.{day} < _partita_on GROUP BY {key}, _partita_on"""
        return f"""SELECT {key}, {day} FROM ({rows}) JOIN ({announced}) USING ({key}, {day})
            WHERE _partita_newest > _partita_was AND list_contains({self._complete_days()}, {day})
            GROUP BY ALL
            HAVING bool_and({effective} != _partita_was)
                AND bool_or({effective} < _partita_was OR {state} = {STATE})"""

    def select_with_spell(self, rows: str) -> str:
        day = DELIVERED
        # The rows that a day lists come before its restatement, and so keep their place in the past.
        return f"""SELECT *, coalesce(max(CASE WHEN {ABSENT.name} OR {RESTATED.name} THEN {day} END) OVER (
                PARTITION BY {self._key} ORDER BY {day}, {RESTATED.name} NULLS FIRST
            ), {self._feed.never}) AS {SPELL} FROM ({rows})"""
