"""Applies `partita.targets.ownership` to a pipeline's store and targets, before a command changes them."""

from pathlib import Path

from partita.registry import provenance
from partita.registry.reader import Registry
from partita.storage.store import Store
from partita.targets.catalog import Catalog, Publication
from partita.targets.ownership import Mark, NotOwnerError, is_shared, require_owner

_PUBLICATION, _RUN = "publication", "run"


class StoreOwnership:
    """A shared store has two marks, each written after the registry has recorded it. Its last publication decides who
    may write. Its last run also decides who may free files, as that run may have stored some and published none.

    A store in the pipeline's folder has only the first, which tells it from one that the pipeline has left."""

    def __init__(self, store: Store, folder: Path, registry: Registry) -> None:
        self._store, self._registry = store, registry
        self._is_shared = store.is_remote or is_shared(store.folder, folder)
        self.name = f"the store {store.location}"

    def require(self, to_free: bool = False) -> None:
        publication, catalog = Publication.parse(self._store.read_mark(_PUBLICATION)), self._bare_catalog()
        if self._is_shared:
            if publication is None and self._has_anothers_builds():
                raise NotOwnerError.of("it has newer builds than this registry knows", self.name)
            run_id = self._store.read_mark(_RUN)
            require_owner(catalog, Mark(publication, [run_id] if run_id and to_free else ()), self.name)
        # Under a current mark, a missing file is damage, which a run may repair.
        if publication != catalog.publication and not self._has_newest_build():
            raise NotOwnerError.of("it lacks the newest published build, which may be in another store", self.name)

    def record(self, run_id: str | None = None) -> None:
        """Note the registry's newest publication, and the run that is about to write."""
        self._write(_PUBLICATION, str(self._bare_catalog().publication))
        if self._is_shared and run_id is not None:
            self._write(_RUN, run_id)

    def _write(self, name: str, text: str) -> None:
        if self._store.read_mark(name) != text:
            self._store.write_mark(name, text)

    def _has_newest_build(self) -> bool:
        return all(map(self._store.exists, provenance.newest_keys(self._registry)))

    def _has_anothers_builds(self) -> bool:
        """A crash leaves unknown files too, but only during a run."""
        written, known = dict(self._store.written_at()), provenance.known_keys(self._registry)
        ours = max([provenance.idle_since(self._registry), *(written[key] for key in known & written.keys())])
        return any(moment > ours for key, moment in written.items() if key.startswith("builds/"))

    def _bare_catalog(self) -> Catalog:
        registry = self._registry
        return Catalog(
            registry.pipeline,
            registry.number(),
            {},
            publisher=lambda number: provenance.publisher(registry, number),
            has_runs=lambda run_ids: provenance.has_runs(registry, run_ids),
            close_times=lambda: provenance.close_times(registry),
        )
