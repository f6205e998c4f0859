"""What `exclude` leaves out of a dbt project."""

from collections.abc import Collection, Sequence

from partita.core.errors import suggest
from partita.pipeline.dbt.nodes import Manifest, Node
from partita.pipeline.errors import Errors
from partita.pipeline.files import Document

HOOKS = ".hooks"


class Exclusions:
    def __init__(self, manifest: Manifest, terms: Sequence[str], own: Collection[str]) -> None:
        """`own` has the names of the pipeline's own tables, in lower case."""
        self._manifest = manifest
        self._given = terms
        self._terms = {term.lower() for term in terms}
        self.replaced = {
            node.id
            for node in manifest.nodes.values()
            if node.name.lower() in own and self._names(node) and node.type != "source"
        }
        """The nodes in whose place the pipeline has a table of that name."""
        nodes = [node for node in manifest.nodes.values() if node.id not in self.replaced]
        self.left_out = {node.id for node in (*nodes, *manifest.tests, *manifest.unit_tests) if self._names(node)}
        self.left_out |= {each.id for each in self.below([node for node in nodes if self.has(f"{node.name}+")])}
        # A test goes with any table that it needs.
        self.left_out |= {test.id for test in manifest.tests if self.left_out.intersection(test.parents)}
        gone = self.left_out | self.replaced
        self.left_out |= {test.id for test in manifest.unit_tests if gone.intersection(test.parents)}

    def has(self, term: str) -> bool:
        return term.lower() in self._terms

    def _names(self, node: Node) -> bool:
        return self.has(node.name) or self.has(f"{node.name}+")

    def below(self, nodes: Sequence[Node]) -> list[Node]:
        """The models and tests that need them."""
        reached, found = {node.id for node in nodes}, []
        for node in (*self._manifest.nodes.values(), *self._manifest.tests, *self._manifest.unit_tests):
            if reached.intersection(node.parents) and node.id not in self.replaced:
                reached.add(node.id)
                found.append(node)
        return found

    def check(self, document: Document, errors: Errors) -> None:
        nodes = (*self._manifest.nodes.values(), *self._manifest.tests, *self._manifest.unit_tests)
        valid = {*(node.name for node in nodes), *(node.name + HOOKS for node in nodes if node.hooks)}
        valid |= {each.term for each in self._manifest.overrides}
        valid = {name.lower() for name in (*valid, *self._manifest.hooks)}
        for position, term in enumerate(self._given):
            if (name := term.lower().removesuffix("+")) not in valid:
                cause = f"dbt.exclude: the dbt project has nothing named {term.removesuffix('+')}"
                errors.add(document.error(("dbt", "exclude", position), cause, suggest(name, valid)))
