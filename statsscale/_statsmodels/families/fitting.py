"""What `fit_scaled` asks of a family: its likelihood, and statsmodels' results at a point."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from statsscale._likelihood.likelihood import Height, Likelihood
from statsscale._typing import Array, Model, Results

Keywords: TypeAlias = dict[str, Any]


class Found(NamedTuple):
    """A point of `likelihood`, with statsmodels' `params` and an `information` that inverts.

    `is_held` marks the parameters that are on a boundary, or that the data do not determine.
    `method` is the optimiser that found it, if the user named one.
    """

    likelihood: Likelihood
    height: Height
    params: Array
    information: Array
    is_held: Array
    iterations: int
    method: Any


@contextmanager
def standing_in(model: Model, **members: Any) -> Iterator[None]:
    """Give our own copy of a model other `members` for a while."""
    before = {name: vars(model)[name] for name in members if name in vars(model)}
    model.__dict__.update(members)
    try:
        yield
    finally:
        for name in members:
            delattr(model, name)
        model.__dict__.update(before)


def results_at(model: Model, found: Found, keywords: Keywords) -> Results:
    """Let statsmodels take one Newton step, on a score of 0, and so build its results there."""
    known = {
        "loglike": lambda *_, **__: found.height.value,
        "score": lambda *_, **__: np.zeros(len(found.params)),
        "hessian": lambda *_, **__: -found.information,
        "score_obs": lambda *_, **__: found.likelihood.scores(found.height.point),
    }
    if str(keywords.get("cov_type")).lower() == "eim":  # which is not our Hessian
        del known["hessian"]
    with standing_in(model, **known):
        step = {"method": "newton", "maxiter": 2, "disp": 0, "callback": lambda *_: None}
        return model.fit(start_params=found.params, **step, **keywords)


def named_method(model: Model, keywords: Keywords) -> Results:
    """Run the optimiser that the user named. The verdict and the covariance come afterwards."""
    usual = {"maxiter": 1000, "disp": 0, "callback": lambda *_: None}
    plain = {n: v for n, v in keywords.items() if n not in ("cov_type", "cov_kwds", "groups")}
    return model.fit(**usual | plain | {"skip_hessian": True, "warn_convergence": False})


def refresh_rank(model: Model) -> None:
    """Count every column, as statsmodels may have taken raw ones for collinear."""
    gained = model.exog.shape[1] - 1 - model.df_model
    model.df_model, model.df_resid = model.df_model + gained, model.df_resid - gained


@dataclass(frozen=True)
class Fitting:
    """Functions of a model that has orthogonal columns, and of the user's keywords for its fit.

    Attributes
    ----------
    likelihood
        Returns what the search climbs, or None if there is nothing to climb.
    results
        Builds statsmodels' results where the search ended. It is None if `run` always fits.
    run
        Runs statsmodels' own iterations. If it always fits, it sets ``converged``.
    refresh
        Works out again what the constructor took from the designs, which now have full rank.
    refusal
        Returns why `fit_scaled` cannot take this model with these keywords, or None.
    raw_parts
        Returns the designs that have to keep their own columns.
    flat_start
        Turns `start_params` into a vector of all the parameters.
    fits_null
        Whether ``llnull`` is the maximum of `likelihood` with only constants in the designs.
    """

    likelihood: Callable[[Model, Keywords], Likelihood | None] = lambda model, keywords: None
    results: Callable[[Model, Found, Keywords], Results] | None = results_at
    run: Callable[[Model, Keywords], Results] = named_method
    refresh: Callable[[Model], None] = refresh_rank
    refusal: Callable[[Model, Keywords], str | None] = lambda model, keywords: None
    raw_parts: Callable[[Keywords], list[str]] = lambda keywords: []
    flat_start: Callable[[Model, Any], Array] = lambda model, start: np.ravel(start, order="F")
    fits_null: bool = True
