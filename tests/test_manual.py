"""The manual's code runs, and the docstrings describe the parameters that exist."""

import inspect
import re
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
CODE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if CODE.search(page.read_text("utf-8"))
]
MODULES = [
    import_module(f"skhocc{name}")
    for name in ("", ".basis", ".datasets", ".model_selection", ".plot", ".preprocessing")
]
PUBLIC = [
    getattr(module, name)
    for module in MODULES
    for name in module.__all__
    if name not in ("Basis", "IdentificationWarning")
]


@pytest.mark.filterwarnings("error::skhocc.IdentificationWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_on_a_page_runs_without_a_warning_and_fits_a_model(page):
    plt.switch_backend("agg")
    names = {}
    exec("\n".join(CODE.findall(page.read_text("utf-8"))), names)
    plt.close("all")
    assert any(hasattr(value, "n_features_in_") for value in names.values() if not isinstance(value, type))


@pytest.mark.parametrize("item", PUBLIC, ids=lambda item: item.__name__)
def test_every_public_name_is_in_the_reference_with_all_its_parameters(item):
    section = inspect.getdoc(item).partition("Parameters\n----------\n")[2]
    described = {
        name
        for line in re.findall(r"^(\w[\w, ]*?)(?: :.*)?$", section, re.MULTILINE)
        for name in line.split(", ")
    }
    assert set(inspect.signature(item).parameters) <= described
    assert f"   {item.__name__}\n" in (ROOT / "docs/api.rst").read_text()
