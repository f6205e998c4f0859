"""Which tables run the published code in place of the folder's, and what a run makes the published code."""

from collections.abc import Callable, Collection, Mapping

from partita.core.code import PROTECTION, PublishedCode, Retirement, TableCode, is_same_code
from partita.core.partition import public_name
from partita.core.request import Command
from partita.pipeline.spec import PipelineSpec

Published = Mapping[str, PublishedCode]
Code = Mapping[str, TableCode | None]
"""By table. None, or no entry, means that the table is not there."""

_NEVER_PUBLISHED = PublishedCode()


def code_in(published: Published) -> dict[str, TableCode]:
    return {name: each.code for name, each in published.items() if each.code}


def differing(one: Code, other: Code) -> list[str]:
    return sorted(name for name in one.keys() | other.keys() if not is_same_code(one.get(name), other.get(name)))


def tables_read_by(pipeline: PipelineSpec, name: str) -> set[str]:
    own = [each for each in (name, *pipeline.tables[name].inputs) if public_name(each) == name]
    return {public_name(parent) for each in own for parent in pipeline.tables[each].parents} - {name}


def retirements(folder: Code, published: Published, named: Collection[str]) -> dict[str, Retirement]:
    """The folder's retired code. Naming a table lets its code in, with all that the same run retired."""
    found = {
        name: retirement for name, each in published.items() if (retirement := each.retirement_of(folder.get(name)))
    }
    if folder.get(PROTECTION):
        # Nothing keeps a folder from asking for protection.
        found.pop(PROTECTION, None)
    let_in = {retirement for name, retirement in found.items() if name in named}
    return {name: retirement for name, retirement in found.items() if retirement not in let_in}


def code_after_run(published: Published, used: Code) -> Published:
    """`used` is the folder's code that the run has put to use."""
    after = {name: published.get(name, _NEVER_PUBLISHED).taken_up(code) for name, code in used.items()}
    return {name: each for name, each in after.items() if _is_news(published.get(name, _NEVER_PUBLISHED), each)}


def _is_news(before: PublishedCode, after: PublishedCode) -> bool:
    adds_extras = before.code is not None and before.code.extras is None and before.code != after.code
    return adds_extras or before.retired != after.retired or not is_same_code(before.code, after.code)


def code_after_publish(published: Published, branch: Code, run_id: str) -> Published:
    before = {name: published.get(name, _NEVER_PUBLISHED) for name in branch}
    changed = [name for name, code in branch.items() if not is_same_code(code, before[name].code)]
    return {name: before[name].replaced_by(branch[name], Retirement(Command.PUBLISH, run_id)) for name in changed}


def code_after_rollback(
    published: Published,
    undone: Command,
    changes: Mapping[str, tuple[PublishedCode, PublishedCode]],
    rejected: Mapping[str, tuple[TableCode, Collection[str]]],
    is_in_use: Callable[[str, str], bool],
    run_id: str,
) -> Published:
    """`changes` is what the undone run did to the code. `rejected` has, for each table whose rows go back to an
    earlier version, that version's code and the labels of the later ones."""
    retirement, restored = Retirement(Command.ROLLBACK, run_id), {}
    for name, (earlier, versions) in rejected.items() if undone is not Command.ROLLBACK else ():
        if (now := published.get(name)) and now.code and now.code.version in versions:
            retired = {**now.retired, **dict.fromkeys(versions, retirement)}
            restored[name] = PublishedCode(now.code, retired).replaced_by(earlier, retirement)
    for name, (before, after) in changes.items():
        now, old, new = published[name], before.code, after.code
        if not is_same_code(now.code, new) or is_same_code(old, new):
            continue
        # What other runs have retired since is not undone with this one.
        retired = {**before.retired, **dict(now.retired.items() - after.retired.items())}
        if undone is Command.ROLLBACK:
            restored[name] = PublishedCode(now.code, retired).replaced_by(old)
        elif undone is Command.PUBLISH:
            restored[name] = PublishedCode(now.code, retired).replaced_by(old, retirement)
        # An ordinary run is often undone for its data, so only a version that leaves with it is rejected.
        elif old and new and old.version != new.version and not is_in_use(name, new.version):
            restored[name] = now.replaced_by(old, retirement)
    return restored
