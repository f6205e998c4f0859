"""One command on published books: what leads up to it, and all that must hold once it has been killed."""

from partita.maintenance.gc import collect
from tests.support.shop import WatchedSteps

COMMANDS = ("backfill", "reprocess", "rollback", "publish", "gc")


class Trial:
    """The books must be current. They are again after `settle`."""

    def __init__(self, books, command):
        self.books, self.command, self.arguments = books, command, ()
        self.old = self.new = books.right_state()
        if command in ("reprocess", "publish"):
            books.change_code()
        else:
            books.deliver()
        if command == "backfill":
            self.arguments = books.days[0], books.days[-1]
        if command == "publish":
            assert books.on("fix").reprocess()["failed"] == []
            self.arguments = ("fix",)
        if command in ("backfill", "reprocess", "publish"):
            self.new = books.right_state()
            return
        outcome = books.run()
        assert outcome["failed"] == []
        self.old = books.right_state()
        if command == "rollback":
            self.arguments = (outcome["run_id"],)
        else:
            self.new = self.old

    def start(self, stop_at=()):
        return self.books.start(self.command, *self.arguments, stop_at=stop_at)

    def recover_from(self, dead, at_once=True):
        """Returns whether the dead command had published, and how many of its builds were used again."""
        books, steps = self.books, WatchedSteps()
        has_published = books.assert_old_or_new(self.old, self.new, at_once) != self.old
        status, finished = books.run_statuses().get(dead.run_id), books.built_by(dead.run_id)
        if self.command == "gc":
            collect(books.location, keep_days=0)
            self._assert_no_garbage()
        else:
            again = "run" if has_published else self.command
            outcome = getattr(books, again)(*(() if has_published else self.arguments), steps=steps)
            assert outcome["failed"] == []
        books.assert_everywhere(self.new)
        assert finished.isdisjoint(steps.built), steps.built
        assert books.run_statuses().get(dead.run_id) == ("crashed" if status == "running" else status)
        assert self._litter() == []
        return has_published, 0 if has_published else len(finished)

    def settle(self):
        if self.command == "rollback":
            assert self.books.backfill(self.books.days[0], self.books.days[-1])["failed"] == []

    def _assert_no_garbage(self):
        assert len(list(self.books.folder.glob(".partita/store/raw/*/*"))) == len(self.books.days)
        assert len(list(self.books.folder.glob(".partita/store/builds/lines/*"))) == len(self.books.days)

    def _litter(self):
        patterns = ".partita/store/scratch/*", "out/**/*.tmp", "warehouse/.*"
        return [path for pattern in patterns for path in self.books.folder.glob(pattern)]
