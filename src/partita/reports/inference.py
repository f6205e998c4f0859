"""What `init --from` found."""

from collections.abc import Iterator

from partita.core.outcome import Inference
from partita.reports.text import count, one_line, wrapped


def inference_lines(found: Inference) -> Iterator[str]:
    for source in found["sources"]:
        facts = [count(source["rows"], "row"), count(len(source["columns"]), "column")]
        if source["every"]:
            facts.append(
                f"{count(source['files'], 'file')} by {source['every']}, {source['first']} to {source['last']}"
            )
        elif source["files"] > 1:
            facts.append(count(source["files"], "file"))
        yield f"{source['name']}: {', '.join(facts)}"
        for label, notes in (("Chose", source["choices"]), ("Check", source["unsettled"])):
            yield from (line for note in notes for line in wrapped(f"{label}: {one_line(note)}"))
    yield from (f"Left out: {one_line(note)}" for note in found["skipped"])
    yield from (f"The password is not written down. Before a run: export {name}=..." for name in found["variables"])
