"""The values of Prefect's Secret blocks, for the layers that may not import Prefect."""

from collections.abc import Callable
from pathlib import Path

from partita.core.redaction import BLOCK_PREFIX, remember_block


class _Blocks:
    def __init__(self) -> None:
        self.read: Callable[[str, Path], str] | None = None
        """Set by the layers that may use Prefect. It takes a block's name and the pipeline's folder."""
        self._folder = Path()
        self._values: dict[str, str] = {}

    def start_anew(self, folder: Path) -> None:
        """Whenever a pipeline is read, so that a process which lives long sees a secret that was changed."""
        self._folder, self._values = folder, {}

    def value(self, name: str) -> str:
        assert self.read is not None
        if (value := self._values.get(name)) is None:
            value = self._values[name] = self.read(name.removeprefix(BLOCK_PREFIX), self._folder)
            remember_block(name, value)
        return value


blocks = _Blocks()
