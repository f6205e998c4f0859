"""Keep what an API answers as raw."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import httpx

from partita.core import limits
from partita.core.build import Failed
from partita.core.delivery import Delivery, Part
from partita.core.digest import digest_of
from partita.core.errors import PartitaError, TransientError, UsageError
from partita.core.period import PartitionKey, Period
from partita.jobs import FetchJob
from partita.pipeline.date_fields import names_its_period
from partita.pipeline.environment import expand, expand_url
from partita.pipeline.settings import SourceSettings
from partita.sources.http.client import Client, Refused, Throttled, Unreachable, open_client, resolve
from partita.sources.http.credentials import Credentials
from partita.sources.http.pages import Page
from partita.sources.http.paging import Walk
from partita.sources.http.queries import Query, fill_body
from partita.sources.http.repeated_answers import RepeatedAnswers
from partita.sources.remote.answers import failure
from partita.sources.remote.own_rows import own_rows
from partita.sources.remote.stray_rows import Strays
from partita.sources.remote.urls import Secrets, fill_dates, shown_url
from partita.storage.session import DuckDBSession, open_session

_FAILURES_IN_A_ROW = 3


class _Question(NamedTuple):
    """What is asked for one period."""

    url: str
    """With its dates, and its `${NAME}`s still unread."""
    body: str | None


def fetch_http(job: FetchJob) -> list[Delivery | Failed]:
    source = job.table.source
    assert source is not None and source.url is not None
    _check_capture(job.table.name, source)
    secrets = Secrets(source.url, [*source.headers.values(), source.body or ""])
    headers = {name: expand(value) for name, value in source.headers.items()}
    if source.format not in (None, "json") and "accept" not in map(str.lower, headers):
        headers["Accept"] = "text/csv, */*;q=0.1" if source.format == "csv" else "*/*"
    with open_client(headers, secrets, source.timeout_seconds) as client, open_session(job.context) as session:
        if source.oauth:
            from partita.sources.http.oauth import Tokens

            client.token = Tokens(source.oauth, client, secrets).get
        return _Fetch(job, source, client, secrets, session).all(job.periods)


def _check_capture(name: str, source: SourceSettings) -> None:
    if source.capture == "changes":
        cause = f"sources.{name}: capture: changes needs a database or python source"
        raise UsageError(cause, "Use capture: snapshot, or put {date} in the url.", "pipeline.yaml")


class _Fetch:
    def __init__(
        self, job: FetchJob, source: SourceSettings, client: Client, secrets: Secrets, session: DuckDBSession
    ) -> None:
        self._table, self._source, self._client, self._secrets, self._session = (
            job.table,
            source,
            client,
            secrets,
            session,
        )
        self._credentials = Credentials(source)
        self._answers: dict[_Question, Delivery] = {}
        self._repeats = RepeatedAnswers(source, session.timezone, self._pages_between, job.is_only_period)
        self._strays = Strays(source, session, lambda other: self._ask(other).parts)

    def all(self, wanted: Sequence[PartitionKey]) -> list[Delivery | Failed]:
        results: list[Delivery | Failed] = []
        streak: list[PartitaError] = []
        for question, group in groupby(wanted, self._question_for):
            periods, where = list(group), shown_url(question.url)
            # A year of days must not each wait out a server that is down.
            is_down = len(streak) >= _FAILURES_IN_A_ROW
            if is_down and isinstance(streak[-1], Unreachable | Throttled | Refused):
                results += [failure(period, _not_asked(streak[-1], self._source), where) for period in periods]
                continue
            self._client.patient = not is_down
            try:
                results += self._share_out(question, periods)
                streak = []
            except UsageError:
                raise
            except PartitaError as error:
                self._repeats.forget(periods[0])
                results += [failure(period, error, where) for period in periods]
                streak = [*streak, error] if isinstance(error, TransientError | Refused) else []
        if fault := self._repeats.fault():
            return [failure(period, fault, shown_url(self._source.url or "")) for period in wanted]
        if not names_its_period(self._source.request):
            return results
        self._client.patient = False
        return self._strays.without_short(
            results,
            self._question_for,
            lambda period: shown_url(self._question_for(period).url),
            lambda period: self._ask(period).parts,
        )

    def _question_for(self, period: PartitionKey, last: PartitionKey = None) -> _Question:
        source, zone = self._source, self._session.timezone
        is_post = source.body is not None or source.method == "POST"
        body = fill_body(source.body or "", period, zone, last) if is_post else None
        return _Question(fill_dates(source.url or "", period, zone, last), body)

    def _walk(self, question: _Question) -> Walk:
        return Walk(self._client, self._source, Query(resolve(None, expand_url(question.url)), question.body))

    def _pages_between(self, start: Period, end: Period) -> Iterator[Page]:
        """For a question that only tests the API. Its answer is not kept."""
        walk = self._walk(self._question_for(start, end.shift(-1, self._session.timezone)))
        try:
            yield from walk.pages(may_be_absent=True, is_doubtful=True)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise self._client.explain(error) from None

    def _share_out(self, question: _Question, periods: Sequence[PartitionKey]) -> list[Delivery]:
        answer, dated = self._ask(periods[0]), [period for period in periods if period]
        if not (self._source.date_column and answer.digest):
            return [Delivery(period, answer.digest, answer.parts) for period in periods]
        deliveries = own_rows(self._table, answer.parts, self._session, dated)
        if names_its_period(self._source.request):
            self._strays.check(dated[0], answer.parts, lambda period: self._question_for(period) == question)
        return deliveries

    def _ask(self, period: PartitionKey) -> Delivery:
        question = self._question_for(period)
        if question not in self._answers:
            self._answers[question] = self._read(question, period)
        return self._answers[question]

    def _read(self, question: _Question, period: PartitionKey) -> Delivery:
        walk = self._walk(question)

        def location() -> str:
            return shown_url(question.url) + (f" (page {walk.number})" if self._source.paging else "")

        written, size = [], 0
        try:
            for page in walk.pages(may_be_absent=names_its_period(self._source.url)):
                self._repeats.add(period, page)
                path = self._session.new_path(f".{page.format}")
                size += path.write_bytes(page.without_secrets(self._secrets.hide_in_raw, self._credentials_in(page)))
                written.append((location(), path, page.format))
                if size > limits.UNPACKED_BYTES:
                    raise PartitaError(f"the pages are larger than the limit of {limits.UNPACKED_BYTES:,} bytes")
        except (PartitaError, httpx.HTTPError, httpx.InvalidURL) as error:
            known = error if isinstance(error, PartitaError) else self._client.explain(error)
            raise type(known)(self._secrets.hide(known.cause), known.remedy, location()) from None
        parts = tuple(Part(place, *self._session.store.keep_written(path), format_) for place, path, format_ in written)
        digest = digest_of([str(walk.read.records), str(walk.read.fingerprint)])
        return Delivery(period, digest if parts else "", parts)

    def _credentials_in(self, page: Page) -> set[str]:
        for secret in self._secrets.added:
            self._credentials.add(secret)
        return self._credentials.to_hide_in(page)


def _not_asked(error: PartitaError, source: SourceSettings) -> PartitaError:
    return type(error)(f"not asked, as the {source.every}s before it failed: {error.cause}", error.remedy)
