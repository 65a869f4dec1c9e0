"""Files that earlier commits wrote open, and give the values that they gave then.

Two kinds of file stay valid as the dependencies move. Those kept here were written under the
oldest dependencies, so every environment reads them. The others are written on the spot, under
the installed dependencies, by the old code from git history.
"""

import gzip
import io
import os
import pickle
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from helpers import assert_close, quietly
from saved.write import observe

HERE = Path(__file__).parent
FIRST_COMMITS = {1: "28133ab", 2: "9498bb1", 3: "aa38efe", 4: "045c2e5"}


def assert_opens(path, engine, only_tables=()):
    with gzip.open(path) as file:
        saved = {name: each for (used, name), each in pickle.load(file).items() if used == engine}
    assert len(saved) >= 26
    for name, (content, expected) in saved.items():
        results = quietly(pickle.loads, content)
        if name in only_tables:
            del expected["predicted"]
        assert_close(observe(results, "predicted" in expected), expected, 1e-9, name)
        if name not in ("without data", *only_tables):
            assert results.model.endog_names in str(quietly(results.summary))


@pytest.mark.parametrize("path", sorted(HERE.glob("*.pickle.gz")), ids=lambda path: path.name)
def test_kept_files(path):
    # statsmodels 0.15 cannot predict from any GLM that 0.14 saved.
    assert_opens(path, "patsy", only_tables=["prescaled"])


@pytest.fixture(scope="module", params=FIRST_COMMITS.values())
def written(request, tmp_path_factory):
    # CI runs on a copy of the files, and so names the repository.
    git = ["git", "-C", os.environ.get("STATSSCALE_REPOSITORY", HERE.parents[1])]
    if not shutil.which("git") or subprocess.call([*git, "cat-file", "-e", request.param]):
        pytest.skip("needs the git history")
    archive = subprocess.check_output([*git, "archive", request.param, "statsscale"])
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        quietly(files.extractall, folder)
    script = [sys.executable, HERE / "write.py", folder / "fits"]
    subprocess.run(script, env=os.environ | {"PYTHONPATH": str(folder)}, check=True)
    return folder / "fits"


def test_files_written_by_the_released_code(engine, written):
    assert_opens(written, engine)
