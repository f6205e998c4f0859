"""Import Great Expectations once, quietly and as cheaply as it allows."""

import gc
import importlib
import logging
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType
from typing import Any

_LOCK = threading.Lock()


def warm_up() -> None:
    """Safe to call from several threads, and before a fork: it leaves no Python thread and nothing open."""
    with _LOCK:
        # Not `catch_warnings`, which would swap the filters of every other thread too.
        warnings.filterwarnings("ignore", module=r"great_expectations\.|partita\.expectations\.")
        warnings.filterwarnings("ignore", message=".* deprecated as of GX Core")
        _import_once()


@cache
def _import_once() -> None:
    os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
    logging.getLogger("great_expectations").setLevel(logging.CRITICAL + 1)
    with _collector_paused(), _deferred("scipy", "stats"):
        importlib.import_module("partita.expectations.pushdown")
    # Even a disabled bar starts a thread, and takes a lock that forked processes would share.
    bars = importlib.import_module("tqdm.auto").tqdm
    bars.monitor_interval = 0
    bars.set_lock(threading.RLock())


@contextmanager
def _collector_paused() -> Iterator[None]:
    """The import makes many lasting objects, which the collector would walk again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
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
