"""Where a pipeline's code and state are."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from partita.core.errors import UsageError

REGISTRY_VARIABLE = "PARTITA_REGISTRY_URL"
STORE_VARIABLE = "PARTITA_STORE"
BRANCH_VARIABLE = "PARTITA_BRANCH"
STATE_VARIABLE = "PARTITA_STATE"
STATE_FOLDER = ".partita"
_BRANCH_NAME = re.compile(r"(?!.*\.\.)(?=.{1,100}$)[A-Za-z0-9][\w.-]*(/[A-Za-z0-9][\w.-]*)*", re.ASCII)


@dataclass(frozen=True)
class Location:
    """What is left out comes from the environment, or else lies in the folder's `.partita`."""

    folder: Path
    registry: str | None = field(default=None, repr=False)
    """A URL, which may hold a password."""
    store: str | None = None
    branch: str | None = None

    def __post_init__(self) -> None:
        if self.branch is not None:
            check_branch_name(self.branch)

    @property
    def state_folder(self) -> Path:
        if not (named := os.environ.get(STATE_VARIABLE)):
            return self.folder.resolve() / STATE_FOLDER
        path = Path(named).expanduser().resolve()
        # A slip must not start an empty registry, in which every check would pass.
        if not (path / "registry.db").exists() and not (self.registry_url and path.is_dir()):
            remedy = f"Set it to the {STATE_FOLDER} folder of the pipeline that runs, or unset it."
            raise UsageError(f"{STATE_VARIABLE} is {named}, which holds no registry", remedy)
        return path

    @property
    def cache_folder(self) -> Path:
        return self.state_folder / "cache"

    @property
    def home(self) -> Path:
        """The folder that owns the state. Main's relative paths of sources and targets start there."""
        owner = self.state_folder.parent
        return owner if (owner / "pipeline.yaml").exists() else self.folder.resolve()

    @property
    def registry_url(self) -> str | None:
        return self.registry or os.environ.get(REGISTRY_VARIABLE)

    @property
    def shared_store(self) -> str | None:
        return self.store or os.environ.get(STORE_VARIABLE)

    def require_main(self, command: str) -> None:
        """Someone who believes they are on a branch must not change main."""
        if self.branch:
            cause = f"`{command}` changes main, and the branch {self.branch} is chosen"
            raise UsageError(cause, "If you mean main, give no branch and unset PARTITA_BRANCH.")

    def store_of(self, pipeline: str) -> str:
        """A path or an `s3://` URL."""
        if not (shared := self.shared_store):
            return str(self.state_folder / "store")
        root = shared.rstrip("/") if "://" in shared else self.home / Path(shared).expanduser()
        return f"{root}/{pipeline}"


def check_branch_name(name: str) -> str:
    if name.lower() == "main":
        raise UsageError("main is not a branch", "Choose another name. To work on main, give no branch.")
    if not _BRANCH_NAME.fullmatch(name):
        remedy = "Use up to 100 letters, digits and . _ - /, as in fix/refunds. Start each part with a letter or digit."
        raise UsageError(f"{name!r} cannot be the name of a branch", remedy)
    return name
