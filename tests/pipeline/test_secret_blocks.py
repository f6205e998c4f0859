"""How a Secret block is written. tests/service reads them from a server."""

import pytest

from partita.core.errors import UsageError
from partita.core.redaction import redact
from partita.core.secret_blocks import blocks
from partita.pipeline.environment import expand
from partita.pipeline.loader import load_pipeline


def load(project, url, **keys):
    project.configure(start="2025-05-01", sources={"feed": {"url": url, "columns": {"id": "int"}}}, **keys)
    return load_pipeline(project.folder).tables["feed"]


@pytest.mark.parametrize(
    "written", ["{{ prefect.blocks.secret.day-name }}", "{{prefect.blocks.secret.day-name.value}}"]
)
def test_a_block_is_read_on_use_and_anew_with_the_pipeline_and_is_then_hidden(project, monkeypatch, written):
    values = ["second-plum", "first-plum"]
    monkeypatch.setattr(blocks, "read", lambda name, folder: name == "day-name" and values.pop())

    feed = load(project, f"http://api.invalid/{written}")

    assert (len(values), feed.is_partitioned) == (2, False)
    assert [expand(feed.source.url) for _ in range(2)] == ["http://api.invalid/first-plum"] * 2
    assert expand(load(project, written).source.url) == "second-plum"
    assert redact("first-plum, second-plum") == "***, ***"


@pytest.mark.parametrize("written", ["{{ prefect.blocks.secret.My_Key }}", "{{ prefect.variables.key }}"])
def test_what_is_no_secret_block_is_a_definition_error(project, written):
    with pytest.raises(UsageError, match=r"pipeline.yaml:\d+: sources.feed: .* names no Secret block"):
        load(project, f"http://api.invalid/?key={written}")


def test_a_var_cannot_hold_a_block(project):
    with pytest.raises(UsageError, match="or a Secret block"):
        load(project, "http://api.invalid", vars={"key": "{{ prefect.blocks.secret.key }}"})
