"""The files that a source's `path` matches on each day."""

from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from partita.core.period import PartitionKey
from partita.sources.files.patterns import Matcher, parse
from partita.sources.files.places import Entry, locate

ABSENT = (FileNotFoundError, NotADirectoryError)


class Listing:
    """One walk for all days. A path with no wildcard is listed whether or not a file is there."""

    def __init__(self, template: str, folder: Path, periods: Sequence[PartitionKey]) -> None:
        self._levels = parse(template)
        start = "/".join(level.text if level.is_fixed else "*" for level in self._levels)
        self.place, root = locate(start, folder)
        self._inside = f"{folder.absolute()}/"
        self._matchers: dict[tuple[int, int], tuple[Matcher, Sequence[PartitionKey]]] = {}
        self.paths: dict[PartitionKey, list[str]] = {}
        self.faults: dict[PartitionKey, tuple[str, OSError]] = {}
        """Days on which a folder could not be listed."""
        self._walk(root, 0, periods)
        for paths in self.paths.values():
            if len(paths) > 1:
                paths[:] = sorted(set(paths))

    def location(self, path: str) -> str:
        """For people: relative to the pipeline's folder if inside it, and printable whatever bytes the name has."""
        shown = path.removeprefix(self._inside).removeprefix("./")
        return shown if shown.isascii() else shown.encode(errors="surrogateescape").decode(errors="backslashreplace")

    def _walk(self, folder: str, depth: int, periods: Sequence[PartitionKey]) -> None:
        level, is_last = self._levels[depth], depth == len(self._levels) - 1
        if level.is_deep:
            for each in self._folders_from(folder, periods):
                self._walk(each, depth + 1, periods)
            return
        for name, its_periods in self._names(folder, depth, periods, is_last):
            if is_last:
                for period in its_periods:
                    self.paths.setdefault(period, []).append(folder + name)
            else:
                self._walk(f"{folder}{name}/", depth + 1, its_periods)

    def _folders_from(self, top: str, periods: Sequence[PartitionKey]) -> Iterator[str]:
        """Each once, and under its own name if it has one: `latest` may be a link to a folder beside it."""
        start = self.place.resolve(top)
        waiting, seen = deque([(top, start)]), set[str]()
        while waiting:
            folder, real = waiting.popleft()
            if real in seen:
                continue
            seen.add(real)
            yield folder
            for entry in sorted(self._entries(folder, periods)):
                if entry.is_folder and not entry.name.startswith("."):
                    path = f"{folder}{entry.name}/"
                    if not entry.is_link:
                        waiting.appendleft((path, f"{real}{entry.name}/"))
                        continue
                    # A link to a folder above is a loop, and would take in whatever lies beside the source.
                    target = self.place.resolve(path)
                    if not (start.startswith(target) or real.startswith(target)):
                        waiting.append((path, target))

    def _names(
        self, folder: str, depth: int, periods: Sequence[PartitionKey], is_last: bool
    ) -> Sequence[tuple[str, Sequence[PartitionKey]]]:
        level = self._levels[depth]
        if level.is_fixed:
            return [(level.text, periods)]
        # Below a wildcard there may be many folders, and trying every day in each would be quadratic.
        if not any(each.is_wild for each in self._levels[: depth + 1]):
            by_name: dict[str, list[PartitionKey]] = {}
            for name, period in zip(level.render(periods), periods, strict=True):
                by_name.setdefault(name, []).append(period)
            return list(by_name.items())
        key = depth, id(periods)
        if key not in self._matchers:
            self._matchers[key] = level.matcher(periods), periods  # Holding `days` keeps its id from being reused.
        names = [entry.name for entry in self._entries(folder, periods) if entry.is_folder != is_last]
        return self._matchers[key][0].match(names)

    def _entries(self, folder: str, periods: Sequence[PartitionKey]) -> list[Entry]:
        try:
            return self.place.entries(folder)
        except ABSENT:
            return []
        except OSError as error:
            self.faults |= dict.fromkeys(periods, (folder, error))
            return []
