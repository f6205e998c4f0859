"""What is news in the answer for a period that an earlier capture of changes has asked for too."""

from collections.abc import Sequence
from dataclasses import dataclass

from partita.core.period import Period
from partita.sources.remote.answers import Rows
from partita.sources.remote.row_states import RowStates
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

    def __init__(self, answers: Sequence[Rows], key: Sequence[str], states: RowStates, session: DuckDBSession) -> None:
        self._answers, self._states, self._session = answers, states, session
        described = (
            f"SELECT {place} AS place, {states.hash(rows)} AS state, {states.hash(rows, key)} AS key, "
            f"{self._cursor(rows)} AS cursor FROM ({rows.select})"
            for place, rows in enumerate(answers)
        )
        session.changed(f"CREATE OR REPLACE TEMP TABLE answered AS {' UNION ALL '.join(described)}")

    def select_later(self, field: str, place: int) -> str:
        return f"SELECT {field} FROM answered WHERE place > {place}"

    def split(self, place: int, is_open: bool) -> tuple[Rows, Rows]:
        """The rows that no later answer has: those of its own period, and those that may take in later periods."""
        rows, mixed = self._answers[place], "false"
        if is_open:
            own, later = f"FROM answered WHERE place = {place}", self.select_later("cursor", place)
            # A later group that this answer lacks has gone into a larger one, which has its cursor.
            mixed = f"{self._cursor(rows)} IN ({later} AND state NOT IN (SELECT state {own}))"
            if self._session.count(later) and not self._session.count(f"{own} AND cursor IN ({later})"):
                mixed = "true"
        rest = f"FROM ({rows.select}) WHERE {self._states.hash(rows)} NOT IN ({self.select_later('state', place)})"
        return rows.where_from(f"{rest} AND NOT ({mixed})"), rows.where_from(f"{rest} AND ({mixed})")

    def _cursor(self, rows: Rows) -> str:
        return self._states.hash(rows, [self._states.cursor])
