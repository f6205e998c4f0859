from datetime import date

import pytest
import yaml

from partita.core.errors import UsageError
from partita.pipeline.loader import load_pipeline
from partita.starter.sample import write_starter

TODAY = date(2026, 3, 2)


@pytest.mark.parametrize(
    ("folder_name", "name"), [("demo", "demo"), ("my shop: #1", "my-shop-1"), ("null", "null"), ("---", "pipeline")]
)
def test_the_starter_and_its_deployments_are_named_after_the_folder(tmp_path, folder_name, name):
    folder = tmp_path / folder_name

    written = write_starter(folder, TODAY)

    assert set(written) == {path for path in folder.rglob("*") if path.is_file()}
    assert load_pipeline(folder).name == name
    deployments = yaml.safe_load((folder / "prefect.yaml").read_text())["deployments"]
    assert [deployment["name"] for deployment in deployments] == [name] * 5


def test_the_starter_overwrites_nothing(tmp_path):
    (tmp_path / "prefect.yaml").write_text("mine")

    with pytest.raises(UsageError, match="exists already"):
        write_starter(tmp_path, TODAY)

    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("prefect.yaml", "mine")]


def test_a_repositorys_gitignore_is_kept(tmp_path):
    (tmp_path / ".gitignore").write_text("mine")

    write_starter(tmp_path, TODAY)

    assert (tmp_path / ".gitignore").read_text() == "mine"


def test_a_file_in_place_of_the_folder_is_a_usage_error(tmp_path):
    (tmp_path / "demo").touch()

    with pytest.raises(UsageError, match="cannot write"):
        write_starter(tmp_path / "demo", TODAY)
