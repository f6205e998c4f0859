import pytest

from partita.core.errors import UsageError
from partita.pipeline.loader import load_pipeline

SETTINGS = """\
name: shop
start: 2026-01-10
sources:
  orders:
    path: data/{date}.csv
    columns: {id: int, day: date, amount: int, status: text, tags: "text[]"}
  products:
    path: products.csv
    columns: {id: int, category: text}
"""


class Folder:
    """A pipeline with the sources `orders` and `products`, which is loaded but never run."""

    def __init__(self, project):
        self.path, self.write, self.edit = project.folder, project.write, project.edit
        self.settings("")

    def settings(self, more):
        """Lines from the tenth of pipeline.yaml on."""
        self.write("pipeline.yaml", SETTINGS + more)

    def load(self):
        return load_pipeline(self.path)

    def model(self, text, file="m.sql"):
        self.write(f"models/{file}", text)
        return self.load().tables["m"]

    def refusal(self):
        with pytest.raises(UsageError) as raised:
            self.load()
        return str(raised.value)

    def model_refusal(self, text, file="m.sql"):
        self.write(f"models/{file}", text)
        return self.refusal()


@pytest.fixture
def folder(project):
    return Folder(project)
