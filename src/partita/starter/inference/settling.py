"""From a draft that has its columns' names to one that runs: profile the values, propose types, and try them."""

from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import date
from functools import partial

import duckdb

from partita.core.errors import PartitaError
from partita.core.observer import Observer
from partita.core.period import PartitionKey
from partita.pipeline.settings import SourceSettings
from partita.sources.casting.columns import texts_of
from partita.starter.folder import yaml_value
from partita.starter.inference.drafts import Batches, DataFile, Draft, described, listed, read_all
from partita.starter.inference.profiles import Profile, Profiler
from partita.starter.inference.trial import Faults, Trial, rows_among, without
from partita.starter.inference.types import Typing, declare_nulls, propose, texts_made_null


def settle(draft: Draft, today: date, observer: Observer) -> None:
    """Raises `PartitaError` if none of its files, or too few of its rows, can be read."""
    settler = _Settler(draft, today, observer)
    trial = settler.attempt({})
    if any(trial.faults.values()) and _has_short_rows(trial.faults):
        draft.settings["short_rows"] = True
        advice = "If line breaks have split them instead, correct the file and remove it"
        draft.unsettled.append(f"short_rows: true, as rows leave out their last fields. {advice}")
        trial = settler.attempt({})
    if any(trial.faults.values()):
        # Only types show a row to be a total, and its label may have made text of a column.
        trial = settler.attempt(trial.faults)
    settler.finish(trial)


def _has_short_rows(faults: Faults) -> bool:
    """One in a file is as likely a note, or a line that was cut."""
    return any(sum("`short_rows" in fault.remedy for fault in some.values()) > 1 for some in faults.values())


class _Settler:
    def __init__(self, draft: Draft, today: date, observer: Observer) -> None:
        self._draft, self._today, self._observer = draft, today, observer
        self._typing, self._misfits = Typing(), dict[str, str]()
        self._errors: dict[DataFile, PartitaError] = {}
        self._settings: dict[str, object] = {}
        self._made_null: list[str] = []

    def attempt(self, passed_over: Faults) -> Trial:
        draft, profiles = self._draft, self._profile(passed_over)
        self._typing, self._misfits = propose(draft.columns, profiles, self._today), {}
        candidates = self._typing.candidates
        while True:
            for column in draft.columns:
                column.type = next(iter(candidates[column.name]), "text")
            formats = [
                *dict.fromkeys(each for name, own in self._typing.formats.items() if candidates[name] for each in own)
            ]
            nulls = declare_nulls(draft.columns, profiles)
            self._made_null = texts_made_null(draft.columns, profiles, nulls)
            found = {"nulls": nulls, "date_format": formats[0] if len(formats) == 1 else formats}
            self._settings = self._typing.settings | {key: value for key, value in found.items() if value}
            source = draft.source(**self._settings)
            trial = Trial(source, passed_over)
            self._errors = self._read("check", source, trial.add)
            if not (misfits := {name: why for name, why in trial.misfits.items() if candidates[name]}):
                return trial
            self._misfits |= misfits
            for name in misfits:
                del candidates[name][0]

    def _read(
        self, verb: str, source: SourceSettings, consume: Callable[[Batches], None]
    ) -> dict[DataFile, PartitaError]:
        progress = partial(self._observer.progress, f"{verb} {self._draft.name}")
        return read_all(self._draft.files, source, consume, progress)

    def _profile(self, passed_over: Faults) -> dict[str, Profile]:
        columns = self._draft.columns
        if not (wanted := {column.name for column in columns if not column.stated}):
            return defaultdict(Profile)
        for column in columns:
            column.type, column.nulls = "text", None

        def consume(batches: Batches) -> None:
            for file, batch in batches:
                skipped = {**batch.faults, **rows_among(batch, passed_over.get(file, {}))}
                for name in wanted & batch.values.keys():
                    profiler.add(name, without(texts_of(batch.values[name]), skipped), file.period)

        with duckdb.connect(config={"threads": 1, "memory_limit": "512MB", "temp_directory": ""}) as db:
            profiler = Profiler(db)
            self._read("read", self._draft.source(allow_totals=True), consume)
            return profiler.finish()

    def finish(self, trial: Trial) -> None:
        draft, typing = self._draft, self._typing
        if len(self._errors) == len(draft.files):
            raise next(iter(self._errors.values()))
        draft.settings |= self._settings
        draft.rows = trial.rows.total()
        draft.checks = trial.checks(tuple(draft.settings.get("key", ())))
        draft.choices += [f"{key}: {yaml_value(value)}" for key, value in self._settings.items()] + typing.choices
        if exempt := [column.name for column in draft.columns if column.nulls is not None]:
            draft.choices.append(f"their own `nulls`, as a marker is also one of their codes: {listed(exempt)}")
        if self._made_null:
            advice = "If one is a value there, give its column `nulls: []`"
            draft.unsettled.append(f"Markers are NULL in text too: {listed(self._made_null)}. {advice}")
        draft.unsettled += typing.unsettled
        draft.unsettled += [
            f"{name} is text, as {why}" for name, why in self._misfits.items() if not typing.candidates[name]
        ]
        if errors := list(map(described, self._errors.values())):
            draft.unsettled.append(f"A run will fail on {listed(errors, 3)}")
        self._allow_faults(trial.faults)
        periods = {file.period for file in draft.files if file not in self._errors}
        if empty := sorted(str(period or "it") for period in periods if not trial.rows[period]):
            draft.settings["allow_empty"] = True
            draft.choices.append(f"allow_empty: true, as there are no rows in {listed(empty, 3)}")

    def _allow_faults(self, faults: Faults) -> None:
        counts = Counter[PartitionKey]()
        for file, some in faults.items():
            counts[file.period] += len(some)
        if not (rejected := counts.total()):
            return
        file, (member, line), fault = min((file, *each) for file, some in faults.items() for each in some.items())
        example = f"{'/'.join(filter(None, (file.label, member)))}:{line}: {fault.cause}"
        if rejected > max(2 * len(self._draft.files), (rejected + self._draft.rows) / 10):
            raise PartitaError(f"{rejected:,} rows cannot be read, such as {example}", where=file.label)
        most = self._draft.settings["bad_rows"] = max(counts.values())
        self._draft.unsettled.append(f"bad_rows: {most} leaves out {rejected:,} of the rows, such as {example}")
