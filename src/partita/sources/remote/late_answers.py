"""What is news in the answer for a period that an earlier capture of changes has asked for too."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

from partita.core.period import Period
from partita.sources.remote.answers import Rows
from partita.sources.remote.row_states import FILE, RowStates
from partita.storage.session import DuckDBSession


@dataclass(frozen=True)
class Asking:
    """How a source that applies the bounds itself was asked."""

    since: Period
    """The periods before it were asked for again."""
    is_open: bool
    """Whether a period's answer has no end, and so covers the later periods too."""

    def is_again(self, answer: Rows) -> bool:
        return answer.asked_for is not None and answer.asked_for < self.since

    def covers(self, answer: Rows, period: Period | None) -> bool:
        if not (period and answer.asked_for):
            return False
        return period >= answer.asked_for if self.is_open else period == answer.asked_for


def may_be_missed(period: Period | None, reason: str) -> str:
    return f"a row that commits late into {period} may be missed, as {reason}"


class LateAnswers:
    """The answers of one capture by their places, oldest first."""

    def __init__(
        self,
        asking: Asking,
        answers: Sequence[Rows],
        files: Sequence[Rows],
        key: Sequence[str],
        states: RowStates,
        session: DuckDBSession,
    ) -> None:
        self._answers, self._files, self._states, self._session = answers, files, states, session
        self._asking, self._key, self._looks_back = asking, key, True
        self.doubts: list[str] = []
        described = (
            f"SELECT {place} AS place, {states.hash(rows)} AS state, {states.hash(rows, key)} AS key, "
            f"{states.hash(rows, [*key, states.cursor])} AS dated_key, "
            f"{self._cursor(rows)} AS cursor FROM ({rows.select})"
            for place, rows in enumerate(answers)
        )
        session.changed(f"CREATE OR REPLACE TEMP TABLE answered AS {' UNION ALL '.join(described)}")

    def select_later(self, field: str, place: int) -> str:
        return f"SELECT {field} FROM answered WHERE place > {place}"

    def own_rows(self, place: int, given_before: Callable[[Rows], Sequence[Rows]]) -> Rows | None:
        """What may be filed of an answer, once the table `filed` has the earlier ones."""
        answer = self._answers[place]
        if reason := self._why_not_its_periods(place, given_before):
            remedy = "If the source cannot give a past period again, set `late_days: 0`."
            reason = f"its answer now has {reason}, and is not filed. {remedy}"
            self.doubts.append(may_be_missed(answer.asked_for, reason))
            return None
        if not self._asking.is_again(answer):
            return answer
        own, mixed = self._split(place)
        unfiled = f"FROM ({self._states.select_hashes([mixed], ())}) WHERE key NOT IN (SELECT state FROM filed)"
        if self._asking.is_open and self._session.count(unfiled):
            reason = "its answer has no end, and may mix it with later rows. Let the query or function take `end` too."
            self.doubts.append(may_be_missed(own.asked_for, reason))
        return own

    def _why_not_its_periods(self, place: int, given_before: Callable[[Rows], Sequence[Rows]]) -> str:
        """A source may stamp its rows with the period or the time, so that old or later rows pass for late ones.

        Periods with no run may rightly be alike, so they are doubted only after an answer for a late one."""
        is_again = self._asking.is_again(self._answers[place])
        if (not is_again and self._looks_back) or (news := self._select_news(place)).is_empty():
            return ""
        before = given_before(self._answers[place])
        if self._echoes_the_next(place, news, is_exact=not before):
            self._looks_back = False
            return "a later period's rows"
        return "none of the rows that it had" if is_again and self._repeats_nothing(place, before) else ""

    def _split(self, place: int) -> tuple[Rows, Rows]:
        """The rows that no later answer has: those of its own period, and those that may take in later periods."""
        rows, mixed, is_open = self._answers[place], "false", self._asking.is_open
        if is_open:
            own, later = f"FROM answered WHERE place = {place}", self.select_later("cursor", place)
            # A later group that this answer lacks has gone into a larger one, which has its cursor.
            mixed = f"{self._cursor(rows)} IN ({later} AND state NOT IN (SELECT state {own}))"
            if self._session.count(later) and not self._session.count(f"{own} AND cursor IN ({later})"):
                mixed = "true"
        rest = f"FROM ({rows.select}) WHERE {self._states.hash(rows)} NOT IN ({self.select_later('state', place)})"
        if self._key and not is_open:
            # It is the same state, and only values that depend on the period differ, such as an age.
            state = [*self._key, self._states.cursor]
            rest += f" AND {self._states.hash(rows, state)} NOT IN ({self.select_later('dated_key', place)})"
        return rows.where_from(f"{rest} AND NOT ({mixed})"), rows.where_from(f"{rest} AND ({mixed})")

    def _select_news(self, place: int) -> Rows:
        """The rows that are neither in the table `filed` nor in a later answer."""
        rows, known = self._answers[place], f"SELECT state FROM filed UNION ALL {self.select_later('state', place)}"
        return rows.where_from(f"FROM ({rows.select}) WHERE {self._states.hash(rows)} NOT IN ({known})")

    def _echoes_the_next(self, place: int, news: Rows, is_exact: bool) -> bool:
        """Whether it is the next period's answer under another stamp, as from a source that cannot look back.

        Unless `is_exact`, most rows are enough, as a table may change between two calls."""
        rows, later = self._answers[place], self._answers[place + 1 : place + 2]
        if not (later and self._unstamped):
            return False
        for some, others in ((news, later), (later[0], [rows])):
            total = self._session.count(some.select)
            shared = self._session.count(self._states.sharing(some, others, [self._unstamped]).select)
            if shared < total if is_exact else 2 * shared <= total:
                return False
        return True

    def _repeats_nothing(self, place: int, before: Sequence[Rows]) -> bool:
        """Whether it has no row that it gave `before`, and no new cursor in its period to account for that."""
        rows, states = self._answers[place], self._states
        if not (before and rows.asked_for) or not states.sharing(rows, before, [()]).is_empty():
            return False
        start, end = (int(bound.timestamp()) * 10**6 for bound in rows.asked_for.bounds(self._session.timezone))
        [microseconds] = states.texts(rows, [states.cursor])
        return not self._session.count(
            f"FROM ({rows.select}) WHERE TRY_CAST({microseconds} AS BIGINT) BETWEEN {start} AND {end - 1} "
            f"AND {self._cursor(rows)} NOT IN ({states.select_hashes(before, [states.cursor])})"
        )

    @cached_property
    def _unstamped(self) -> list[str]:
        """A stamp has one value in each answer and filed part. If every column has, it is a time or the cursor."""
        states, names, varying = self._states, self._states.lasting, set[str]()
        for rows, group in (*((each, "()") for each in self._answers), *((each, FILE) for each in self._files)):
            tests = ", ".join(f"min({text}) <> max({text})" for text in states.texts(rows, names))
            for found in self._session.db.execute(f"SELECT {tests} FROM ({rows.select}) GROUP BY {group}").fetchall():
                varying.update(compress(names, found))
        return sorted(varying) or [name for name in names if not states.is_time(name) and name != states.cursor]

    def _cursor(self, rows: Rows) -> str:
        return self._states.hash(rows, [self._states.cursor])
