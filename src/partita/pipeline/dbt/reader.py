"""Reads the `dbt` key: the one place where a dbt project becomes part of a pipeline."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from partita.core.errors import UsageError
from partita.core.sql import literal
from partita.pipeline.data_tests import accepted_value, failures_sql, verdict_sql, with_data_tests
from partita.pipeline.dbt.compiler import Compiler
from partita.pipeline.dbt.exclusions import HOOKS, Exclusions
from partita.pipeline.dbt.nodes import Node
from partita.pipeline.dbt.own_tables import OwnTables
from partita.pipeline.dbt.project import PROJECT_FILE, Checkout
from partita.pipeline.dbt.refusals import OBSTACLES, CompileError, DbtRefusal, require_bound, require_compiled
from partita.pipeline.dbt.relations import table_in_from
from partita.pipeline.dbt.tables import DAILY, DbtTables
from partita.pipeline.errors import DefinitionErrors, Errors, FollowOnError
from partita.pipeline.files import Document, files_under
from partita.pipeline.names import Names, check_table_name
from partita.pipeline.settings import PipelineSettings
from partita.pipeline.spec import CompiledUnitTest, DataTest, DataTestKind, Suite, Table, reach
from partita.pipeline.sql_inputs import Origin, read_query
from partita.pipeline.suites import for_a_copy, with_query

_TEST_SETTINGS = ("severity", "warn_if", "error_if", "fail_calc", "limit")


class DbtReader:
    def __init__(
        self, folder: Path, settings: PipelineSettings, document: Document, checkout: Checkout, errors: Errors
    ) -> None:
        assert settings.dbt is not None
        self._errors = errors
        compiler = Compiler(settings, checkout, document.where(("dbt", "project")))
        root, home = compiler.project.root, checkout.home
        theirs = [(root / each).resolve() for each in compiler.project.folders]
        self.owns_models = root == home or any(_overlap(home / "models", each) for each in theirs)
        """Whether the pipeline's `models` folder is the dbt project's."""
        self._own = OwnTables(settings, () if self.owns_models else files_under(folder, "models", (".sql", ".py")))
        self._manifest = compiler.compile(self._own.for_plugin())
        self.variables = tuple(self._manifest.variables)
        self._excluded = Exclusions(self._manifest, settings.dbt.exclude, set(map(str.lower, self._own.all)))
        self._excluded.check(document, errors)
        folders = os.path.relpath(root, home), os.path.relpath(compiler.packages_folder, home)
        self._made = DbtTables(self._manifest, settings, self._own, self._excluded.replaced, folders)
        self._unbuilt: set[str] = set()
        """The nodes that lack a source, or that dbt could not compile, and all below them."""
        self.homes: dict[str, str] = {}
        """Where each table is defined, also one that has an error."""
        self._read_hooks(os.path.normpath(os.path.join(folders[0], PROJECT_FILE)))
        self._read_overrides()
        self._read_nodes()
        self.tables = list(self._made.tables.values())
        self.microbatch = {node.name for node in self._kept(self._manifest.nodes.values()) if node.batches}
        self.homes |= {table.name: self._home_of(table) for table in self.tables if table.name not in self.homes}
        self._require_inputs()
        self.settings = self._without_overrides(settings, document)
        """The pipeline's settings without the entries under `models` that are dbt's."""

    def _home_of(self, table: Table) -> str:
        return table.sql.file if table.sql else self.homes.get(table.name.rpartition("__")[0], "pipeline.yaml")

    def _require_inputs(self) -> None:
        """SQL that does without ref() may name a table that is excluded, and its model must not just go missing."""
        present = {*self._own.all, *self._made.tables}
        for table in self.tables:
            for name in (name for name in table.inputs if name not in present):
                cause = f"{table.name} reads {name}, which the pipeline does not have"
                self._errors.add(FollowOnError(cause, "Name it with ref() or source().", self._home_of(table)))

    def _kept(self, nodes: Iterable[Node]) -> list[Node]:
        return [node for node in nodes if node.id not in self._excluded.left_out]

    def _read_hooks(self, file: str) -> None:
        for hook in (hook for hook in self._manifest.hooks if not self._excluded.has(hook)):
            reason = UsageError(f"{hook}: partita runs no hooks", "Move what rows depend on into a model.", file)
            self._errors.add(DbtRefusal(reason, hook, ()))

    def _read_overrides(self) -> None:
        for macro in (each for each in self._manifest.overrides if not self._excluded.has(each.term)):
            cause = f"{macro.name}: overrides a macro through which dbt materializes, and partita does not run it"
            reason = UsageError(cause, "Move what rows depend on into a model.", self._made.file_of(macro))
            self._errors.add(DbtRefusal(reason, macro.term, ()))

    @contextmanager
    def _refusing(self, node: Node) -> Iterator[None]:
        """Names the node in any error, and says how to leave it out."""
        try:
            yield
        except UsageError as raised:
            error = _first(raised)
            cause, where = f"{node.name}: {error.cause}", error.where or self._made.file_of(node)
            if node.type == "source" or isinstance(error, CompileError | FollowOnError):
                self._errors.add(type(error)(cause, error.remedy, where))
            else:
                below = [each.name for each in self._kept(self._excluded.below([node])) if each.type != "source"]
                self._errors.add(
                    DbtRefusal(UsageError(cause, error.remedy, where), node.name + "+" * bool(below), below)
                )

    def _read_nodes(self) -> None:
        nodes = self._kept(self._manifest.nodes.values())
        readers = [
            node for node in (*nodes, *self._kept(self._manifest.tests)) if node.id not in self._excluded.replaced
        ]
        read = {parent for node in readers for parent in node.parents}
        sources = [node for node in nodes if node.type == "source" and node.id in read]
        for node in nodes:
            if node.id in self._excluded.replaced:
                continue
            if (
                node.error
                or node.sql_error
                or not self._made.table_of(node)
                or self._unbuilt.intersection(node.parents)
            ):
                self._unbuilt.add(node.id)
            with self._refusing(node):
                if node.type != "source":
                    self._read_node(node)
                elif node.id in read:
                    self._made.require_source(node, sources)
        for test in self._kept(self._manifest.tests):
            # It may be the only reader of a captured source's newest state.
            self._made.rewrite(test.sql)

    def _read_node(self, node: Node) -> None:
        if not node.is_ephemeral:
            check_table_name(node.name, "")
            if own := self._own.names.get(node.name):
                raise UsageError(f"the pipeline has a table {own} too", "Rename that one.")
            if other := Names("table", self.homes).get(node.name):
                raise UsageError(f"{self.homes[other]} has the same name", "Rename one of them.")
            self.homes[node.name] = self._made.file_of(node)
        self._require_compiled(node)
        if node.hooks and not self._excluded.has(node.name + HOOKS):
            remedy = (
                f"If its rows do not depend on that, add {node.name}{HOOKS} to dbt.exclude, and it is built without."
            )
            raise UsageError(f"has a {' and a '.join(node.hooks)}, and partita runs no hooks", remedy)
        if (kind := node.config.get("materialized")) in self._manifest.materializations:
            raise UsageError(*(text.format(kind) for text in OBSTACLES["materialization"]))
        for parent in (self._manifest.nodes[key] for key in node.parents if key in self._excluded.left_out):
            remedy = f"Exclude {parent.name}+, or give the pipeline a source or model named {parent.name}."
            raise UsageError(f"reads {parent.name}, which is excluded", remedy)
        if node.type == "snapshot" and self._unbuilt.intersection(node.parents):
            raise FollowOnError("one of its inputs cannot be built")
        self._made.add(node)
        require_bound(node)
        if node.sql and not node.is_python:
            self._made.require_refs(node)

    def _require_compiled(self, node: Node) -> None:
        if self._unbuilt.intersection(node.parents) and any(kind == "columns" for kind, _ in node.obstacles):
            raise FollowOnError("the columns of one of its inputs are not known")
        for sql, read in node.queries:
            names = Names("table", (self._made.seen_as(self._manifest.nodes[key]) for key in read))
            try:
                read_query(self._made.rewrite(sql), Origin(""), names, has_date=False)
            except UsageError as error:
                remedy = "A macro's query may read seeds, and models over seeds, through ref()."
                raise UsageError(f"a macro runs a query to write the SQL, and {_first(error).cause}", remedy) from None
            self._require_all_rows(read)
        require_compiled(node, self._manifest.nodes)

    def _require_all_rows(self, read: Sequence[str]) -> None:
        """A macro saw the rows of these nodes, which were made with only what ref() names filled."""
        nodes = self._manifest.nodes
        for node in (nodes[key] for key in sorted({*read, *reach(read, lambda key: nodes[key].parents)})):
            for name in self._made.named_without_ref(node) if node.sql else ():
                cause = f"a macro reads rows to write the SQL, and {node.name} names {name} without ref()"
                raise UsageError(cause, "Name it with ref() or source().")

    def _without_overrides(self, settings: PipelineSettings, document: Document) -> PipelineSettings:
        nodes = {
            node.name.lower(): node for node in self._manifest.nodes.values() if not self._own.names.get(node.name)
        }
        for name, model in settings.models.items():
            node = nodes.get(name.lower())
            if node and (node.type != "model" or node.is_ephemeral):
                allowed = {"key"} if node.type == "snapshot" else set()
                for key in sorted(model.model_fields_set - allowed)[:1]:
                    cause = f"models.{name}: {key} means nothing for this {node.config['materialized']} of dbt's"
                    self._errors.add(document.error(("models", name, key), cause, "Remove it."))
        others = {name: model for name, model in settings.models.items() if name.lower() not in nodes}
        return settings.model_copy(update={"models": others})

    def with_properties(self, tables: Mapping[str, Table]) -> dict[str, Table]:
        """The tables with dbt's descriptions and data tests, which may be on the pipeline's own too."""
        found, tests = dict(tables), self._data_tests(tables)
        for node in self._kept(self._manifest.nodes.values()):
            if (table := found.get(self._made.table_of(node))) and not node.is_ephemeral:
                columns = {name.lower(): text.strip() for name, text in node.column_descriptions.items()}
                found[table.name] = replace(
                    table,
                    description=table.description or node.description.strip(),
                    column_descriptions={**columns, **table.column_descriptions},
                )
        self._guard_models_between(found)
        # A table that is absent may just have an error of its own.
        names = Names("table", found, lambda name: self._made.names.get(name) is not None)
        self._guard_captures(found, names)
        self._guard_snapshots(found, tests, names)
        for name, some in tests.items():
            try:
                found[name] = with_data_tests(found[name], (*found[name].suite.data_tests, *some), names)
            except UsageError as error:
                for test, origin in some.items():
                    with self._refusing(origin) if origin else self._errors.caught():
                        _require_runnable(test, found[name], names)
                self._errors.add(FollowOnError(error.cause, error.remedy, error.where))
        return found

    def _guard_captures(self, tables: dict[str, Table], names: Names) -> None:
        """A capture has all of its source's rows, so it takes the pipeline's own checks that read no other table."""
        for name, whole in self._made.captures.items():
            if name in tables and whole in tables and not tables[name].suite.digest:
                tables[name] = replace(tables[name], suite=_own_checks(tables[whole], name, names))

    def _guard_models_between(self, tables: dict[str, Table]) -> None:
        """A model with checks of the pipeline's own is not inlined in a snapshot, but gated on each capture."""
        for node in (each for each in self._made.above_snapshots() if each.name in tables):
            with self._refusing(node):
                name, is_whole = node.name + DAILY, self._made.is_whole_in_a_capture(node)
                suite = _own_checks(tables[node.name], name, self._made.names, is_whole)
                if suite.checks and name in tables:
                    raise UsageError(f"its checks need the name {name}, which a table has", "Rename that one.")
                for table in self._made.keep_by_capture(node) if suite.checks else ():
                    if table.name == name:
                        tables[name] = replace(table, suite=suite)
                    elif known := tables.get(table.name):
                        tables[table.name] = replace(table, suite=known.suite)

    def _guard_snapshots(
        self, tables: dict[str, Table], tests: Mapping[str, Mapping[DataTest, Node | None]], names: Names
    ) -> None:
        """A snapshot reads captures, past the gates of the tables above it. In dbt, their failed tests stop it."""
        blocking = {
            node.id: (node, test)
            for some in tests.values()
            for test, node in some.items()
            if node and test.severity == "error"
        }
        for node, test in blocking.values():
            # A test that cannot run is reported at its own table.
            with suppress(UsageError):
                for name, sql in self._made.on_captures(node):
                    query = _if_it_fails(test, sql)
                    if table := tables.get(name):
                        tables[name] = replace(table, suite=with_query(table.suite, name, query, names, test.origin))

    def _data_tests(self, tables: Mapping[str, Table]) -> dict[str, dict[DataTest, Node | None]]:
        tests: dict[str, dict[DataTest, Node | None]] = {}
        for node in self._kept(self._manifest.tests):
            with self._refusing(node):
                self._require_compiled(node)
                read = self._made.relations.read_by(node.sql)
                if not read:
                    raise UsageError("reads no table, so it belongs to no gate", "Let it ref() one.")
                # A test of several tables goes to the one that is built last, unless it stands under one.
                last = [each for each in self._manifest.nodes.values() if each in read][-1]
                tested = self._manifest.nodes.get(node.tested, last)
                name = self._made.seen_as(last if tested.is_ephemeral else tested)
                if absent := set(map(self._made.seen_as, read)) - tables.keys():
                    raise FollowOnError(f"reads {min(absent)}, which the pipeline does not have")
                require_bound(node)
                if not node.arguments:
                    self._made.require_refs(node)
                tests.setdefault(name, {})[self._data_test(node)] = node
                if (batches := self._made.seen_as(tested, in_batches=True)) != self._made.seen_as(tested):
                    # As in dbt, rows that fail a source's test reach none of its readers.
                    tests.setdefault(batches, {})[self._data_test(node, tested)] = node
        for node in self._kept(self._manifest.nodes.values()):
            name = self._made.table_of(node)
            if name in tables and (test := self._has_only_declared_columns(node, tables[name])):
                tests.setdefault(name, {})[test] = None
        return tests

    def _data_test(self, node: Node, in_batches: Node | None = None) -> DataTest:
        def resolve(read: Node) -> str:
            return self._made.around_batches(read) if read is in_batches else table_in_from(self._made.seen_as(read))

        settings = {key: node.config[key] for key in _TEST_SETTINGS if key in node.config}
        settings["severity"] = settings.get("severity", "error").lower()
        test = DataTest(node.name, DataTestKind.SQL, self._made.file_of(node), **settings)
        arguments, to = node.arguments, self._manifest.nodes.get(node.arguments.get("to", ""))
        if not arguments or (arguments["kind"] == "relationships" and not to):
            return replace(test, query=self._made.relations.rewrite(node.sql, resolve))
        return replace(
            test,
            kind=DataTestKind(arguments["kind"]),
            column=str(arguments.get("column_name", "")),
            values=tuple(accepted_value(value, arguments.get("quote", True)) for value in arguments["values"]),
            to=self._made.seen_as(to) if to else "",
            field=str(arguments.get("field", "")),
            where=node.config.get("where", ""),
        )

    def _has_only_declared_columns(self, node: Node, table: Table) -> DataTest | None:
        """Where nothing else tells a table's columns, macros were shown the declared ones as all that it has."""
        declared = [name.lower() for name in table.model.columns]
        if not declared or len(node.columns or ()) != len(declared):
            return None
        names = f"SELECT column_name FROM (DESCRIBE {table_in_from(table.name)})"
        query = f"{names} WHERE lower(column_name) NOT IN ({', '.join(map(literal, declared))})"
        return DataTest(f"all_columns_of_{table.name}_are_declared", DataTestKind.SQL, "pipeline.yaml", query=query)

    def unit_tests(self) -> Iterator[CompiledUnitTest]:
        for node in self._kept(self._manifest.unit_tests):
            model, error = self._manifest.nodes[node.parents[0]], ""
            try:
                require_compiled(node, self._manifest.nodes)
            except UsageError as refusal:
                error = str(refusal)
            yield CompiledUnitTest(
                node.name, model.name, self._made.file_of(node), node.sql, node.config["expect"], error
            )


def _own_checks(table: Table, copy: str, names: Names, is_whole: bool = True) -> Suite:
    """The table's suite and blocking data tests, as far as they can judge its rows in the table `copy`."""
    suite = for_a_copy(table.suite, table.name, copy, names, is_whole)
    for test in table.suite.data_tests:
        if test.severity == "error" and test.kind not in (DataTestKind.SQL, DataTestKind.RELATIONSHIPS):
            suite = with_query(suite, copy, _if_it_fails(test, failures_sql(test, copy)), names, test.origin)
    return suite


def _if_it_fails(test: DataTest, failures: str) -> str:
    verdict = f"({verdict_sql(test, failures)}) verdict(failures, warns, fails)"
    return f"SELECT {literal(test.name)} AS test, failures FROM {verdict} WHERE fails"


def _require_runnable(test: DataTest, table: Table, names: Names) -> None:
    try:
        with_data_tests(table, [test], names)
    except UsageError as raised:
        error = _first(raised)
        raise type(error)(error.cause.removeprefix(f"{test.name}: "), error.remedy, error.where) from None


def _first(error: UsageError) -> UsageError:
    """The list has one entry for each node."""
    return error.errors[0] if isinstance(error, DefinitionErrors) else error


def _overlap(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)
