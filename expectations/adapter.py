"""Every undocumented call into Great Expectations, and the stand-ins that make its import quick and quiet.

The library is imported inside the functions, so that importing this module is cheap. Call `warm_up` first.
"""

import gc
import importlib
import logging
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from partita.expectations.lazy_packages import make_lazy
from partita.pipeline.suites import expectation_type

if TYPE_CHECKING:
    import pandas as pd
    from great_expectations.expectations.expectation import Expectation

_IMPORT_LOCK = threading.RLock()
# A child would inherit half an import, without the thread that is to finish it.
os.register_at_fork(
    before=_IMPORT_LOCK.acquire, after_in_parent=_IMPORT_LOCK.release, after_in_child=_IMPORT_LOCK.release
)
_REGISTRY_LOCK = threading.RLock()
"""The library keeps one registry for the process, and reads it throughout a validation."""
_BUILT_IN_MODULES = ("great_expectations.", "partita.")
_LIBRARY = "great_expectations"
_LAZY_PACKAGES = ("core", "data_context", "data_context.data_context", "expectations", "expectations.core", "metrics")
"""Their `__init__` files import every data source, store, chart and expectation, which is most of the library."""
_RESULT_FORMAT = {"result_format": "SUMMARY", "partial_unexpected_count": 50, "return_unexpected_index_query": False}


class Outcome(NamedTuple):
    passed: bool
    result: Mapping[str, Any]


def built_in_expectation(name: str) -> "type[Expectation] | None":
    from great_expectations.expectations import registry

    with _REGISTRY_LOCK:
        kind = registry._registered_expectations.get(name)
    return kind if kind and kind.__module__.startswith(_BUILT_IN_MODULES) else None


def built_in_expectations() -> "dict[str, type[Expectation]]":
    """The library's and partita's, by type, without any that other code in the process has registered."""
    from great_expectations.expectations import registry

    with _REGISTRY_LOCK:
        registered = list(registry._registered_expectations.items())
    return {name: kind for name, kind in registered if kind.__module__.startswith(_BUILT_IN_MODULES)}


class _LazyRegistry(dict[str, Any]):
    """Imports one of the library's expectations when it is looked up, and all when they are listed."""

    def __init__(self, core: ModuleType) -> None:
        super().__init__()
        self._core = core
        self._classes = {expectation_type(name): name for name in dir(core) if name[0].isupper()}

    def get(self, name: str, default: Any = None) -> Any:
        if name not in self and name in self._classes:
            with _deferred("scipy", "stats"):
                getattr(self._core, self._classes[name])
        return super().get(name, default)

    def items(self) -> Any:
        for name in self._classes:
            self.get(name)
        return super().items()


def is_abstract(kind: "type[Expectation]") -> bool:
    return kind.is_abstract()


def read_row_condition(saved: Any) -> Any:
    from great_expectations.expectations.row_conditions import deserialize_row_condition

    return deserialize_row_condition(saved)


def is_one_comparison(text: str) -> bool:
    """Whether the parser of `col("a") == 1` reads all of the text. It drops whatever follows a first comparison."""
    from great_expectations.expectations.legacy_row_conditions import condition

    return bool(condition.matches(text))


def validate_frame(expectation: "Expectation", frame: "pd.DataFrame", extras: Mapping[str, Any]) -> Outcome:
    """A Validator's own steps, without the suite around them, which merges checks and swallows their errors.

    `extras` reach the expectation in its runtime configuration.
    """
    from great_expectations.execution_engine.pandas_execution_engine import PandasExecutionEngine
    from great_expectations.validator.metrics_calculator import MetricsCalculator

    runtime = {"catch_exceptions": False, "result_format": dict(_RESULT_FORMAT), **extras}
    with _REGISTRY_LOCK:
        engine = PandasExecutionEngine(batch_data_dict={"rows": frame})
        needed = expectation.get_validation_dependencies(engine, runtime).get_metric_configurations()
        metrics, _ = MetricsCalculator(engine, show_progress_bars=False).compute_metrics(needed, runtime)
        validated = expectation.metrics_validate(metrics, runtime, engine)
    return Outcome(bool(validated.success), validated.result)


@contextmanager
def isolated_registry() -> Iterator[None]:
    """Defining a class registers it. Other threads wait outside this block, and what it replaced is put back.

    What it added is dropped if its module has been unloaded by the end. An installed module's classes stay, since a
    second import would not register them again.
    """
    from great_expectations.expectations import registry

    with _REGISTRY_LOCK:
        expectations = dict(registry._registered_expectations)
        renderers = {name: dict(each) for name, each in registry._registered_renderers.items()}
        metrics = {
            name: each | {"providers": dict(each["providers"])} for name, each in registry._registered_metrics.items()
        }
        try:
            yield
        finally:
            _restore(registry._registered_expectations, expectations, lambda kind: [kind])
            _restore(registry._registered_renderers, renderers, lambda each: [kind for kind, _ in each.values()])
            _restore(
                registry._registered_metrics, metrics, lambda each: [kind for kind, _ in each["providers"].values()]
            )


def _restore(entries: dict[str, Any], before: Mapping[str, Any], classes_of: Callable[[Any], list[type]]) -> None:
    for name in entries.keys() - before.keys():
        if any(kind.__module__ not in sys.modules for kind in classes_of(entries[name])):
            del entries[name]
    entries.update(before)


def warm_up() -> None:
    """Safe to call from several threads, and before a fork: it leaves no Python thread and nothing open."""
    with _IMPORT_LOCK:
        # Not `catch_warnings`, which would swap the filters of every other thread too.
        warnings.filterwarnings("ignore", module=r"great_expectations\.|partita\.expectations\.")
        warnings.filterwarnings("ignore", message=".* deprecated as of GX Core")
        _import_once()


@cache
def _import_once() -> None:
    logging.getLogger("great_expectations").setLevel(logging.CRITICAL + 1)
    with _collector_paused(), _deferred("scipy", "stats"):
        # Through its front door, as another thread may be importing it too.
        importlib.import_module("pandas")
        if _LIBRARY not in sys.modules:
            _import_lazily()
        importlib.import_module("partita.expectations.pushdown")
    # Even a disabled bar starts a thread, and takes a lock that forked processes would share.
    bars = importlib.import_module("tqdm.auto").tqdm
    bars.monitor_interval = 0
    bars.set_lock(threading.RLock())


def _import_lazily() -> None:
    """All of the library still works afterwards, for the user's own code: the rest is imported on first use."""
    library = make_lazy(_LIBRARY)
    vars(library)["__version__"] = importlib.import_module(f"{_LIBRARY}._version").get_versions()["version"]
    packages = {name: make_lazy(f"{_LIBRARY}.{name}") for name in _LAZY_PACKAGES}
    registry = vars(importlib.import_module(f"{_LIBRARY}.expectations.registry"))
    lazy = _LazyRegistry(packages["expectations.core"])
    lazy.update(registry["_registered_expectations"])
    registry["_registered_expectations"] = lazy
    # As the library's `__init__` does, and in an order that its import cycles allow.
    for name in ("expectation", "metrics"):
        importlib.import_module(f"{_LIBRARY}.expectations.{name}")


def warm_up_meanwhile() -> None:
    """An error is left for the gate to meet, when it calls `warm_up` itself."""

    def quietly() -> None:
        with suppress(Exception):
            warm_up()

    if _LIBRARY not in sys.modules:
        threading.Thread(target=quietly, name="partita-import").start()


@contextmanager
def _collector_paused() -> Iterator[None]:
    """The import makes many lasting objects, which the collector would walk again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _DeferredModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module(self.__name__), name)


@contextmanager
def _deferred(package: str, name: str) -> Iterator[None]:
    """Let `from package import name` yield a module that loads at first use. Only one check uses scipy.stats."""
    attributes = vars(importlib.import_module(package))
    deferred = _DeferredModule(f"{package}.{name}")
    attributes.setdefault(name, deferred)
    try:
        yield
    finally:
        if attributes[name] is deferred:
            del attributes[name]
