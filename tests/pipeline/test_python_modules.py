import pytest

from partita.pipeline.python_loader import load_function


def test_parameters_name_the_inputs_and_nothing_is_run(folder):
    folder.settings("models: {m: partitioned}")

    table = folder.model("raise SystemExit\ndef model(Orders, date, rate=2, *, products): ...", "m.py")

    assert table.inputs == ("orders", "products")
    assert table.python.parameters == ("Orders", "date", "products")


def test_a_model_carries_every_module_of_its_own_that_it_imports(folder):
    files = {
        "models/marts/beside.py": "A = 1",
        "models/shared.py": "B = 2",
        "lib/__init__.py": "from .money import C",
        "lib/money.py": "from . import tax\nC = tax.RATE",
        "lib/tax.py": "import lib\nRATE = 3",
        "bare/deep/leaf.py": "D = 4",
    }
    for file, text in (files | {"lib/unused.py": "not Python", "json/orders.json": "[]"}).items():
        folder.write(file, text)

    code = folder.model(
        """
        import json, beside
        from ..shared import B
        def model():
            import bare.deep.leaf
            from lib import C
            return json.dumps([beside.A, B, C, bare.deep.leaf.D])
        """,
        "marts/m.py",
    ).python

    assert {module.file for module in code.modules.values() if module.text} == {*files, "models/marts/m.py"}
    with load_function(code) as model:
        assert model() == "[1, 2, 3, 4]"


def test_a_model_may_be_named_like_a_library_that_models_import(folder):
    folder.write("models/calendar.py", "import calendar\ndef model(): return calendar.isleap(2024)")
    folder.write("models/m.py", "import calendar\ndef model(): return calendar.isleap(2028)")

    for name in ("calendar", "m"):
        with load_function(folder.load().tables[name].python) as model:
            assert model() is True


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("import os\ndef model(ordres): ...", "m.py:2: parameters name tables, and there is no table named ordres"),
        ("def model(date): ...", "date has no value in a full model"),
        ("def model(**tables): ...", "takes its inputs by name"),
        ("def model(dbt, session): ...", "dbt's model(dbt, session) is not supported"),
        ("def modle(orders): ...", "has no function named model"),
        ("x = 1\ndef model(:", "models/m.py:2: is not valid Python"),
    ],
)
def test_a_python_model_that_cannot_be_called_says_why(folder, text, message):
    assert message in folder.model_refusal(text, "m.py")


def test_a_python_source_carries_its_code_outside_its_version(folder):
    folder.settings("  s: {python: vendors.sftp:fetch, columns: {id: int}}")
    assert "pipeline.yaml:10: there is no module named vendors.sftp" in folder.refusal()
    folder.write("vendors/sftp.py", "def fetch_day(day): return 1")
    assert "has no function fetch\n  Did you mean fetch_day?" in folder.refusal()
    folder.write("vendors/sftp.py", "def fetch(day): return 1")
    before = folder.load().tables["s"]

    folder.write("vendors/sftp.py", "def fetch(day): return 2")
    after = folder.load().tables["s"]

    assert after.digest == before.digest
    with load_function(after.python) as fetch:
        assert fetch(None) == 2
