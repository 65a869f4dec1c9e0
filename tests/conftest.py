import json
import os
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("helpers")
matplotlib.use("Agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# The workers that pytest-xdist starts from here already fill the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")

DATA = Path(__file__).parent / "data"


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(params=["patsy", "formulaic"])
def engine(request, monkeypatch):
    """Run a test under each formula engine."""
    if hasattr(statsmodels.formula, "options"):
        monkeypatch.setattr(statsmodels.formula.options, "formula_engine", request.param)
    elif request.param == "formulaic":
        pytest.skip("statsmodels 0.14 has only patsy")
    return request.param


@pytest.fixture(scope="session")
def r():
    """Values from R; the scripts in tests/data have the commands."""
    return {n: v for path in DATA.glob("*.json") for n, v in json.loads(path.read_text()).items()}


@pytest.fixture
def cars():
    return pd.read_csv(DATA / "mtcars.csv")


@pytest.fixture
def airquality():
    return pd.read_csv(DATA / "airquality.csv")


@pytest.fixture
def sleep():
    return pd.read_csv(DATA / "sleepstudy.csv")


@pytest.fixture
def huron():
    return pd.read_csv(DATA / "lakehuron.csv")


def simulate(n=120, seed=0):
    """Means are far from 0 and SDs far from 1, so that a missing term shows."""
    rng = np.random.default_rng(seed)
    za, zb, zc, noise = rng.normal(size=(4, n))
    group = np.arange(n) % 12
    effects = rng.normal(size=(2, 12))
    signal = 0.6 * za - 0.4 * zb + 0.3 * za * zb
    chance = 1 / (1 + np.exp(-signal))
    return pd.DataFrame(
        {
            "a": 12 + 3 * za,
            "b": -1.5 + 0.4 * zb,
            "c": 30 + 5 * zc,
            "g": rng.permutation(np.resize(list("pqr"), n)).astype(object),
            "h": rng.permutation(np.resize(list("uv"), n)).astype(object),
            "flag": rng.random(n) < 0.4,
            "w": rng.uniform(0.5, 2, n),
            "group": group,
            "y": 50 + 4 * (signal + noise + 1.5 * effects[0, group] + effects[1, group] * za),
            "yes": (rng.random(n) < chance).astype(int),
            "count": rng.poisson(np.exp(1 + signal / 2) * rng.gamma(3, 1 / 3, n)),
            "zeros": rng.poisson(np.exp(1.5 + signal / 2))
            * (rng.random(n) < 1 / (1 + np.exp(-zc - 1))),
            "grade": np.digitize(signal + rng.logistic(size=n), [-0.7, 0.7]),
            "share": rng.beta(8 * chance + 1, 8 * (1 - chance) + 1),
            "time": rng.exponential(np.exp(-signal)),
        }
    )


@pytest.fixture
def data():
    return simulate()
