import psycopg
import pytest

from tests.crashes.books import Books


@pytest.fixture
def database(new_database, postgres_server):
    """Makes databases that are dropped at once, which is quicker than when they have reached the disk."""
    urls = []
    yield lambda: urls.append(new_database()) or urls[-1]
    with psycopg.connect(f"{postgres_server}/postgres", autocommit=True) as connection:
        for url in urls:
            connection.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgresql"])
def registry(request, monkeypatch):
    if request.param == "postgresql":
        monkeypatch.setenv("PARTITA_REGISTRY_URL", request.getfixturevalue("database")())
    return request.param


@pytest.fixture
def new_books(request, tmp_path):
    made = []

    def make(*targets, folder=tmp_path / "books", **options):
        url = request.getfixturevalue("database")() if "postgres" in targets else None
        made.append(Books(folder, targets or ("duckdb",), url, **options))
        return made[-1]

    yield make
    for books in made:
        books.end_processes()
