"""Where a pipeline's code and state are."""

import os
from dataclasses import dataclass, field
from pathlib import Path

REGISTRY_VARIABLE = "PARTITA_REGISTRY_URL"
STORE_VARIABLE = "PARTITA_STORE"
STATE_FOLDER = ".partita"


@dataclass(frozen=True)
class Location:
    """What is left out comes from the environment, or else lies in the folder's `.partita`."""

    folder: Path
    registry: str | None = field(default=None, repr=False)
    """A URL, which may hold a password."""
    store: str | None = None

    @property
    def state_folder(self) -> Path:
        return self.folder.resolve() / STATE_FOLDER

    @property
    def registry_url(self) -> str | None:
        return self.registry or os.environ.get(REGISTRY_VARIABLE)

    def store_of(self, pipeline: str) -> str:
        """A path or an `s3://` URL."""
        if not (shared := self.store or os.environ.get(STORE_VARIABLE)):
            return str(self.state_folder / "store")
        root = shared.rstrip("/") if "://" in shared else self.folder.resolve() / Path(shared).expanduser()
        return f"{root}/{pipeline}"
