"""Kills commands at random moments, and checks after each that nothing is lost or mixed.

python -m tests.crashes.kills --count 50 [--seed N]"""

import argparse
import os
import random
import tempfile
import time
from collections import Counter
from itertools import cycle, islice, pairwise
from pathlib import Path
from typing import NamedTuple

import psycopg

from tests.crashes.books import ALL_TARGETS, Books
from tests.crashes.trials import COMMANDS, Trial
from tests.support.postgres import find_binaries, running_postgres

_TRIES = 20


class Kill(NamedTuple):
    command: str
    stage: str
    had_published: bool
    reused: int
    too_late: int
    """Earlier tries in which the command ended first. They do not count as kills."""


def kill_at_random(books, commands, chance):
    """All on the same books, so each command also meets what the earlier kills left."""
    assert books.run()["failed"] == []
    seconds = {}
    for command in commands:
        if command not in seconds:
            seconds[command] = _time_stages(Trial(books, command))
        yield _kill_once(books, command, seconds[command], chance)
    trial = Trial(books, "backfill")
    trial.start().succeed()
    books.assert_everywhere(books.state_of_a_clean_run())


def _time_stages(trial):
    process = trial.start()
    process.succeed()
    trial.settle()
    # Before it has the lock, a command has done nothing that a kill could spoil.
    return {name: end - start for (name, start), (_, end) in pairwise(process.stages) if name != "start"}


def _kill_once(books, command, seconds, chance):
    for too_late in range(_TRIES):
        trial = Trial(books, command)
        # Timed from the start of a stage, as on a busy machine a time from the start of the process means little.
        [stage] = chance.choices(list(seconds), [max(each, 0) ** 0.5 for each in seconds.values()])
        process = trial.start(stop_at=[stage]).stopped().resume()
        time.sleep(chance.uniform(0, seconds[stage]))
        landed = process.kill() and process.stages[-1][0] != "end"
        recovery = trial.recover_from(process)
        trial.settle()
        if landed:
            return Kill(command, process.stages[-1][0], *recovery, too_late)
    raise AssertionError(f"{command} ended before the kill {_TRIES} times")


def _on_registry(registry, server, count, chance):
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {registry}")
    os.environ["PARTITA_REGISTRY_URL"] = f"{server}/postgres" if registry == "postgresql" else ""
    with tempfile.TemporaryDirectory(prefix="partita-kills-") as folder:
        books = Books(Path(folder) / "books", ALL_TARGETS, f"{server}/{registry}", days=4)
        try:
            yield from kill_at_random(books, islice(cycle([*COMMANDS, "backfill", "reprocess"]), count), chance)
        finally:
            books.end_processes()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--count", type=int, default=50, help="half on a SQLite registry, half on PostgreSQL")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args()
    if not (binaries := find_binaries()):
        parser.error("PostgreSQL's initdb is not installed")
    os.environ.pop("PARTITA_STORE", None)
    print(f"seed {options.seed}")
    chance, kills = random.Random(options.seed), []
    with running_postgres(binaries) as server:
        for registry, count in ("sqlite", (options.count + 1) // 2), ("postgresql", options.count // 2):
            for kill in _on_registry(registry, server, count, chance):
                kills.append(kill)
                seen = f"readers saw the {'new' if kill.had_published else 'old'} state, {kill.reused} builds reused"
                print(f"{len(kills):3} {registry:10} {kill.command:9} in {kill.stage:14} {seen}", flush=True)
    stages = Counter(kill.stage if kill.stage.startswith("load") else kill.stage.split()[0] for kill in kills)
    print(f"{len(kills)} kills lost nothing and mixed nothing: {', '.join(f'{n} in {s}' for s, n in stages.items())}.")
    print(f"{sum(kill.too_late for kill in kills)} more came after the command had ended, and were not counted.")


if __name__ == "__main__":
    main()
