"""Chooses the kind of store from its location."""

from pathlib import Path

from partita.storage.bucket import Bucket, is_s3
from partita.storage.s3_store import S3Store, cache_folder
from partita.storage.store import Store


def open_store(location: str, state_folder: Path) -> Store:
    """A folder, or `s3://BUCKET/PREFIX` with its local cache under `state_folder`. Touches neither."""
    if is_s3(location):
        bucket = Bucket(location)
        return S3Store(cache_folder(state_folder.absolute(), bucket), bucket)
    return Store(Path(location).absolute())
