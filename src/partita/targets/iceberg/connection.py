"""Reaching an Iceberg catalog, and reporting its faults."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import sqlalchemy
from pyiceberg import exceptions
from pyiceberg.catalog import Catalog as IcebergCatalog
from pyiceberg.catalog import load_catalog
from pyiceberg.catalog.sql import SqlCatalog

from partita.core.errors import PartitaError, TransientError, UsageError, is_transient
from partita.pipeline.environment import expand
from partita.pipeline.settings import SQLITE
from partita.storage.durable import make_folder
from partita.storage.filesystem import is_s3
from partita.targets.ownership import is_shared

_POSTGRES = re.compile(r"postgres(?:ql)?(?=[:+])")
_TRANSIENT = (
    exceptions.CommitFailedException,
    exceptions.CommitStateUnknownException,
    exceptions.ServerError,
    exceptions.ServiceUnavailableError,
    exceptions.TooManyRequestsError,
)
_TRANSIENT_WORDS = re.compile(r"connection (refused|reset|aborted)|timed out|database is locked|NETWORK_CONN", re.I)


class Connection:
    """A catalog's properties, with variables filled in and local paths made absolute."""

    def __init__(self, settings: Mapping[str, Any], folder: Path) -> None:
        self._properties = properties = _expanded(settings)
        self._name = properties.pop("name", "default")
        uri, warehouse = properties.get("uri", ""), properties.get("warehouse", "")
        self._file = _path(uri.removeprefix(SQLITE), folder) if uri.startswith(SQLITE) else None
        if self._file:
            properties["uri"] = f"{SQLITE}{self._file}"
        elif _POSTGRES.match(uri):
            properties["uri"] = _postgres_url(uri)
        # For other catalogs, `warehouse` is a name.
        is_local = warehouse and (self._file or _POSTGRES.match(uri)) and "://" not in warehouse.removeprefix("file://")
        place = _path(warehouse.removeprefix("file://"), folder) if is_local else None
        if place:
            # pyiceberg would cut a URL at these characters.
            properties["warehouse"] = str(place) if re.search("[#?]", str(place)) else f"file://{place}"
        elif is_s3(warehouse):
            self._properties = _s3_defaults() | properties
        self.is_shared = not (self._file and place) or is_shared(self._file, folder) or is_shared(place, folder)

    @contextmanager
    def open(self, to_write: bool) -> Iterator[IcebergCatalog]:
        """Only a writer creates a SQL catalog. Until then, a reader gets an empty one in its place."""
        properties = self._properties if to_write else self._properties | {"init_catalog_tables": "false"}
        if to_write and self._file:
            make_folder(self._file.parent)
        if self._file is None or to_write or self._file.exists():
            with load_catalog(self._name, **properties) as catalog:
                if not isinstance(catalog, SqlCatalog) or _has_its_tables(catalog):
                    yield catalog
                    return
        with load_catalog(self._name, **self._properties | {"uri": f"{SQLITE}:memory:"}) as catalog:
            yield catalog


def _has_its_tables(catalog: SqlCatalog) -> bool:
    return sqlalchemy.inspect(catalog.engine).has_table("iceberg_tables")


def _expanded(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _expanded(each) for key, each in value.items() if each is not None}
    return expand(value) if isinstance(value, str) else value


def _path(text: str, folder: Path) -> Path:
    return (folder / Path(text).expanduser()).resolve()


def _postgres_url(uri: str) -> str:
    # The tail of a password with a bare @ would be taken for the host, and printed.
    if uri.partition("?")[0].count("@") > 1:
        raise UsageError("the catalog's uri is not a valid URL", "Write @ in the password as %40.", "pipeline.yaml")
    timeout = "" if "connect_timeout=" in uri else f"{'&' if '?' in uri else '?'}connect_timeout=10"
    return _POSTGRES.sub("postgresql", uri, count=1) + timeout


def _s3_defaults() -> dict[str, str]:
    """As for the store. Without a region, pyiceberg would ask Amazon for it, whatever the endpoint."""
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or (endpoint and "us-east-1")
    return {key: value for key, value in (("s3.endpoint", endpoint), ("s3.region", region)) if value}


@contextmanager
def reporting_faults(where: str) -> Iterator[None]:
    try:
        yield
    except PartitaError:
        raise
    except Exception as error:  # Each kind of catalog raises its own client's exceptions.
        cause = " ".join(str(getattr(error, "orig", None) or error).split())[:600]
        is_passing = isinstance(error, _TRANSIENT) or is_transient(error) or _TRANSIENT_WORDS.search(cause)
        remedy = "Check the properties under `catalog`, and that the catalog and its warehouse can be written to."
        if isinstance(error, duckdb.Error):
            remedy = "Check the free space, and the store with `partita verify`. Then run again."
        raise (TransientError if is_passing else PartitaError)(
            f"{type(error).__name__}: {cause}", remedy, where
        ) from None
