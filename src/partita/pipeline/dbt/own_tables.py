"""The tables that a pipeline with a dbt project defines itself, as far as its settings tell."""

from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath
from typing import Any

from partita.pipeline.dbt.microbatch import Periods
from partita.pipeline.names import Names
from partita.pipeline.settings import ColumnSettings, ModelSettings, PipelineSettings
from partita.pipeline.validation import is_partitioned


class OwnTables:
    def __init__(self, settings: PipelineSettings, model_files: Iterable[str]) -> None:
        self._settings = settings
        self._models = {name.lower(): model for name, model in settings.models.items()}
        keyed = [name for name, model in settings.models.items() if model.kind in ("upsert", "scd2")]
        self.all = [*settings.sources, *keyed, *(PurePosixPath(file).stem for file in model_files)]
        self.names = Names("table", self.all)

    def settings_of(self, name: str) -> ModelSettings:
        """Its entry under `models`, which may be a dbt model's."""
        return self._models.get(name.lower()) or ModelSettings()

    def periods_of(self, name: str) -> Periods | None:
        if source := self._settings.sources.get(name):
            return Periods(source.every, source.date_column) if is_partitioned(source) else None
        model = self.settings_of(name)
        return Periods(model.every, model.date_column) if model.kind == "partitioned" or model.date_column else None

    def is_seen_as_of(self, name: str) -> bool:
        model = self.settings_of(name)
        return model.kind in ("upsert", "scd2") and not model.date_column

    def _columns_of(self, name: str) -> Mapping[str, ColumnSettings]:
        model = self.settings_of(name)
        holder = self.names.get(model.from_ or "") if model.kind == "upsert" else name
        return source.columns if (source := self._settings.sources.get(holder or "")) else model.columns

    def for_plugin(self) -> dict[str, Any]:
        """All that compiled SQL may depend on. With anything more, dbt would be started for nothing."""
        assert self._settings.dbt is not None
        excluded = {term.lower().removesuffix("+") for term in self._settings.dbt.exclude}
        others = {name: model for name, model in self._models.items() if not self.names.get(name)}
        return {
            "tables": {name.lower(): _pairs(self._columns_of(name)) for name in self.all if self._columns_of(name)},
            "replaced": sorted(excluded.intersection(map(str.lower, self.all))),
            "declared": {name: _pairs(model.columns) for name, model in others.items() if model.columns},
            "kinds": {name: model.kind for name, model in others.items() if "kind" in model.model_fields_set},
        }


def _pairs(columns: Mapping[str, ColumnSettings]) -> list[list[str]]:
    return [[name, column.type] for name, column in columns.items()]
