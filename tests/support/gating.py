"""Real builds in a real store, handed straight to the gate."""

from datetime import date

from partita.core.build import Build, BuildFile, Input, SourceDetails
from partita.core.grain import Grain
from partita.core.period import Period
from partita.core.sql import identifier, literal
from partita.expectations.gate import validate_builds
from partita.jobs import GateJob, GateSpec
from partita.pipeline.spec import Kind, Suite, Table
from partita.storage.session import ExecutionContext, open_session
from partita.storage.store import Store

MAY_1 = date(2025, 5, 1)


def check(name, severity=None, **kwargs):
    return {"type": f"expect_{name}", "kwargs": kwargs} | ({"severity": severity} if severity else {})


def select(**columns):
    """`select(x=("INT", [1, None]))`: each value is cast from its text."""
    fields = (
        f"unnest([{', '.join(map(literal, values))}]::VARCHAR[])::{type_} AS {identifier(name)}"
        for name, (type_, values) in columns.items()
    )
    return f"SELECT {', '.join(fields)}"


class Gating:
    def __init__(self, folder, timezone="Europe/Rome"):
        self.context = ExecutionContext(Store(folder), timezone)

    def builds(self, *selects):
        files = []
        with open_session(self.context) as bench:
            for text in selects:
                written = bench.write(text)
                sha256, _ = bench.store.keep_written(written.path)
                files.append(BuildFile(f"raw/{sha256[:2]}/{sha256}", sha256, written.rows, written.columns))
        return files

    def days(self, *selects):
        """One day for each SELECT, from the first of May."""
        return [GateSpec(Build(Period(MAY_1).shift(n, "UTC"), file)) for n, file in enumerate(self.builds(*selects))]

    def other(self, name, text, day=None):
        [file] = self.builds(text)
        return Input(name, day and Grain.DAY, (Build(day and Period(day), file),), file.columns)

    def job(self, checks, days):
        table = Table("orders", Kind.PARTITIONED, days[0].period is not None, suite=Suite(checks=tuple(checks)))
        return GateJob(self.context, table, tuple(days))

    def results(self, text, *checks, day=MAY_1, header=(), **facts):
        [file] = self.builds(text)
        [verdict] = validate_builds(
            self.job(
                checks,
                [GateSpec(Build(day and Period(day), file, source=SourceDetails(delivered_columns=header)), **facts)],
            )
        )
        return verdict.results

    def result(self, text, one_check, **facts):
        return self.results(text, one_check, **facts)[0]
