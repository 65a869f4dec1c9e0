"""Beta's standard error against refits that leave out each row or cluster.

The refits are statsmodels' own, and are standardized here by hand. Outside least squares the
closed form is first order, so x is bounded and no row has much leverage. The effect of x is
curved, which ties its coefficient to its SD: that is the sandwich's cross term.
"""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from cases import F
from helpers import quietly
from scipy.special import expit
from statsmodels.othermod.betareg import BetaModel

from statsscale import coefficients


def draw(rows=600, groups=60):
    rng = np.random.default_rng(1)
    group = np.arange(rows) % groups
    x = rng.uniform(-1, 1, groups)[group] + rng.uniform(-0.5, 0.5, rows)
    curve = np.tanh(2.5 * x)
    columns = {
        "y": curve + 0.3 * rng.normal(size=groups)[group] + 0.3 * rng.normal(size=rows),
        "count": rng.poisson(np.exp(3 + curve)),
        "yes": 1 * (rng.random(rows) < expit(2 * curve)),
        "share": rng.beta(200 * expit(curve), 200 * expit(-curve)),
        "time": rng.exponential(np.exp(-curve / 2)),
    }
    return pd.DataFrame({"const": 1.0, "x": 5 + 2 * x, "group": group, **columns})


def design(d):
    return d[["const", "x"]]


def robust(build, **options):
    def run(d, by_group):
        clusters = {"cov_type": "cluster", "cov_kwds": {"groups": d.group}}
        return build(d).fit(**options, **clusters if by_group else {"cov_type": "HC0"})

    return run


def gee(response, family):
    def run(d, by_group):
        return sm.GEE(d[response], design(d), d.group, family=family).fit()

    return run


def cox(d, by_group):
    return sm.PHReg(d.time, d[["x"]]).fit(groups=d.group)


def beta_and_errors(run, data, by_group, is_linear=False):
    """Return the closed form's standard error of x's beta, and that by refitting."""

    def beta(d):
        fit = quietly(run, d, by_group)
        slope = np.asarray(fit.params)[fit.model.exog_names.index("x")]
        return slope * d.x.std() / (d.y.std() if is_linear else 1)

    units = data.group if by_group else data.index
    betas = [beta(data[units != unit]) for unit in units.unique()]
    closed = coefficients(quietly(run, data, by_group)).beta_se["x"]
    return closed, np.std(betas) * np.sqrt(len(betas) - 1)


SANDWICHES = {
    "glm": robust(lambda d: sm.GLM(d["count"], design(d), F.Poisson())),
    "poisson": robust(lambda d: sm.Poisson(d["count"], design(d)), disp=0),
    "logit": robust(lambda d: sm.Logit(d.yes, design(d)), disp=0),
    "negative binomial": robust(lambda d: sm.NegativeBinomial(d["count"], design(d)), disp=0),
    "beta": robust(lambda d: BetaModel(d.share, design(d))),
    "gee": gee("count", F.Poisson()),
    "cox": cox,
}


@pytest.mark.parametrize("name", SANDWICHES)
def test_clusters_under_a_sandwich(name):
    data = draw(300) if name == "cox" else draw()  # whose robust errors are slow
    closed, refitted = beta_and_errors(SANDWICHES[name], data, by_group=True)
    assert closed == pytest.approx(refitted, rel=0.08)


@pytest.mark.parametrize("name", ["glm", "poisson", "logit"])
def test_rows_under_a_sandwich(name):
    closed, refitted = beta_and_errors(SANDWICHES[name], draw(300, 300), by_group=False)
    assert closed == pytest.approx(refitted, rel=0.03)


def test_a_linear_gee():
    closed, refitted = beta_and_errors(gee("y", F.Gaussian()), draw(), True, is_linear=True)
    assert closed == pytest.approx(refitted, rel=1e-6)


def test_rlm():
    def run(d, by_group):
        return sm.RLM(d.y, design(d)).fit()

    data = draw(300, 300)
    data["y"] = data.x + (data.x - 5) * np.random.default_rng(0).normal(size=300)
    closed, refitted = beta_and_errors(run, data, by_group=False, is_linear=True)
    assert closed == pytest.approx(refitted, rel=0.05)


def test_quantile_regression():
    """Leaving out single rows is inconsistent for a quantile, so the refits leave out half."""
    rng = np.random.default_rng(0)
    data = draw(2000).assign(y=lambda d: d.x + rng.normal(size=len(d)))
    halves = (data.sample(frac=0.5, random_state=seed) for seed in range(150))
    betas = [
        quietly(sm.QuantReg(d.y, design(d)).fit).params.x * d.x.std() / d.y.std() for d in halves
    ]
    closed = coefficients(sm.QuantReg(data.y, design(data)).fit()).beta_se["x"]
    assert closed == pytest.approx(np.std(betas), rel=0.2)


@pytest.mark.parametrize("between", [0, 1])
def test_a_mixed_model(between):
    """Where the slope between groups differs, the estimated variances sway the pooled one."""

    def run(d, by_group):
        return sm.MixedLM(d.y, design(d), d.group).fit()

    rng, data = np.random.default_rng(0), draw(240, 30)
    data["y"] = 0.2 * data.x + rng.normal(size=30)[data.group] + rng.normal(size=240)
    data["y"] += between * data.groupby("group").x.transform("mean")
    closed, refitted = beta_and_errors(run, data, by_group=True, is_linear=True)
    assert closed == pytest.approx(refitted, rel=0.05)
