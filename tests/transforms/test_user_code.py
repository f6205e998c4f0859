import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from partita.core.errors import PartitaError
from partita.pipeline.python_loader import explain_exception, load_function
from tests.transforms.bench import python_code


def call(code):
    with load_function(code) as function:
        return function()


def test_sibling_package_and_relative_imports_reach_the_same_modules():
    text = """
        import helpers
        import lib.money.rates
        import lib.money.rates as rates
        from lib import BASE
        from . import helpers as sibling

        def model():
            from lib.money import rates as late
            return helpers.TAX, lib.money.rates.RATE, BASE, sibling is helpers, late is rates
    """
    modules = {
        "helpers": "from dataclasses import dataclass\n@dataclass\nclass Tax:\n    rate: 'int'\nTAX = Tax(22).rate",
        "lib.__init__": "BASE = 3",
        "lib.money.rates": "from .. import BASE\nimport helpers\nRATE = BASE * helpers.TAX",
    }

    assert call(python_code(text, modules=modules)) == (22, 66, 3, True, True)


def test_importlib_finds_the_pipelines_modules_and_libraries():
    text = """
        import importlib.util

        def model():
            modules = importlib.import_module("helpers"), importlib.import_module("math")
            return modules[0].RATE, modules[1].floor(1.5), importlib.util.find_spec("math").name
    """

    assert call(python_code(text, modules={"helpers": "RATE = 3"})) == (3, 1, "math")


def test_versions_on_several_threads_keep_their_own_modules_and_leave_none_behind():
    text = "def model():\n    import helpers\n    return helpers.RATE"
    versions = [python_code(text, modules={"helpers": f"RATE = {n}"}) for n in range(40)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(call, versions)) == list(range(40))

    assert not [name for name in sys.modules if name.endswith("helpers") and name.startswith(("helpers", "_partita"))]


def test_a_model_may_share_its_name_with_a_library_that_it_imports():
    assert call(python_code("import calendar\ndef model():\n    return calendar.isleap(2024)", module="calendar"))


@pytest.mark.parametrize(
    ("helpers", "expected"),
    [
        ("x = 1\ndef broken(:", "models/helpers.py:2: SyntaxError"),
        ("import sys\nsys.exit(3)", "models/helpers.py:2: SystemExit: 3"),
        ("import not_installed", "models/helpers.py:1: ModuleNotFoundError"),
    ],
)
def test_a_module_that_cannot_load_names_its_line(helpers, expected):
    with pytest.raises(PartitaError, match=expected):
        call(python_code("import helpers", modules={"helpers": helpers}))


def test_an_exception_inside_a_library_is_shown_at_the_users_line_and_its_caller():
    code = python_code(
        "import helpers\ndef model():\n    return helpers.parse()",
        modules={"helpers": "import json\ndef parse():\n    return json.loads('{')"},
    )
    with pytest.raises(ValueError, match="Expecting") as caught:
        call(code)

    message = str(explain_exception(code, caught.value))

    assert message.startswith("models/helpers.py:3: JSONDecodeError")
    assert "return json.loads('{')\n    called from models/out.py:3" in message
