"""The examples in the README, the manual, the docstrings and the notebooks all run."""

import doctest
import importlib
import pkgutil
import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from helpers import quietly

import statsscale

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
# Pages that need these skip without them.
OPTIONAL = ["lifelines", "linearmodels", "marginaleffects", "pyfixest"]


def run(examples):
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    results = [runner.run(example) for example in examples]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


@pytest.mark.parametrize(
    "page", [p for p in PAGES if ">>>" in p.read_text("utf-8")], ids=lambda p: p.name
)
def test_page(page):
    text = page.read_text("utf-8").replace("\n```", "\n\n```")
    others = [name for name in OPTIONAL if re.search(rf">>> (from|import) {name}", text)]
    for name in others:
        quietly(pytest.importorskip, name)
    examples = [doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)]
    if others:  # whose warnings are not ours to fix
        quietly(run, examples)
    else:
        run(examples)
    plt.close("all")


def test_links():
    links = [
        (page, to) for page in PAGES for to in re.findall(r"\]\(([^)#]+)", page.read_text("utf-8"))
    ]
    assert [link for link in links if not (link[0].parent / link[1]).exists()] == []


def test_the_reference_has_every_public_name():
    listed = re.findall(r":: statsscale\.(\w+)", (ROOT / "docs/api.md").read_text("utf-8"))
    assert sorted(listed) == sorted([*statsscale.__all__, "api"])


def test_docstrings():
    names = [module.name for module in pkgutil.walk_packages(statsscale.__path__, "statsscale.")]
    modules = [statsscale, *(importlib.import_module(n) for n in names if "formulaic" not in n)]
    # The functions of the api carry statsmodels' docstrings, whose examples do not run.
    finders = [(m, doctest.DocTestFinder(recurse=m is not statsscale.api)) for m in modules]
    run([example for module, finder in finders for example in finder.find(module)])


def test_quickstart(capsys):
    runpy.run_path(str(ROOT / "notebooks" / "quickstart.py"))
    assert "poverty:urban     0.0145" in capsys.readouterr().out


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda p: p.name)
def test_notebook(path):
    nbclient, nbformat = (quietly(pytest.importorskip, name) for name in ("nbclient", "nbformat"))
    notebook = nbformat.read(path, 4)
    assert any(cell.get("outputs") for cell in notebook.cells)
    quietly(nbclient.execute, notebook)
    assert [
        o for c in notebook.cells for o in c.get("outputs", []) if o.get("name") == "stderr"
    ] == []
