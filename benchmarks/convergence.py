"""Count the real models that reach their maximum: raw, with each column scaled, and by fit_scaled.

The maxima are those that maxima.py stored, each raised to that of any model nested in it. GEE and
RLM have no likelihood, so their fitted values must be those of a tight fit on scaled columns.
"""

import contextlib
import io
import json
import warnings
from collections import Counter

import numpy as np
import statsmodels.api as sm
from cases import SETS, Case, cases
from maxima import STORED, height
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import statsscale.api as smf
from statsscale import fit_scaled

LIMIT = 1000
NESTED = {
    "NegativeBinomial": ["Poisson"],
    "NegativeBinomial nb1": ["Poisson"],
    "NegativeBinomialP": ["Poisson", "NegativeBinomial"],
    "GeneralizedPoisson": ["Poisson"],
    "GeneralizedPoisson p=2": ["Poisson"],
    "ZeroInflatedPoisson": ["Poisson"],
    "ZeroInflatedNegativeBinomialP": ["ZeroInflatedPoisson", "NegativeBinomial"],
    "ZeroInflatedGeneralizedPoisson": ["ZeroInflatedPoisson", "GeneralizedPoisson p=2"],
    "TruncatedLFNegativeBinomialP": ["TruncatedLFPoisson"],
    "HurdleCountModel negbin": ["HurdleCountModel"],
}


def plainly(model, **options):
    if isinstance(model, sm.QuantReg):
        return model.fit(max_iter=LIMIT)
    return model.fit(
        maxiter=LIMIT, **options, **{"method": "bfgs"} if isinstance(model, OrderedModel) else {}
    )


def by_column(case: Case, **options):
    """Fit with each column of the raw design scaled, as lme4 does."""
    columns = smf.ols(f"response ~ {case.terms}", case.data).data.orig_exog.iloc[:, 1:]
    scores = ((columns - columns.mean()) / columns.std()).set_axis(
        [f"z{j}" for j in range(columns.shape[1])], axis=1
    )
    terms = " + ".join(scores) or "1"
    return plainly(case._replace(terms=terms, data=case.data.join(scores)).model(), **options)


def reached(results, case: Case) -> float:
    model = results.model
    if isinstance(model, sm.GEE | sm.RLM):
        tight = {"conv": "sresid"} if isinstance(model, sm.RLM) else {"ctol": 1e-9}
        expected = np.asarray(by_column(case, **tight).fittedvalues)
        return -100 * abs(np.asarray(results.fittedvalues) - expected).max() / expected.std()
    if isinstance(model, sm.GLM | sm.QuantReg):
        return height(model, np.asarray(results.params))
    if isinstance(model, sm.MixedLM):  # REML depends on the columns
        fitted, raw = (
            np.linalg.slogdet(np.linalg.qr(m.exog, mode="r"))[1] for m in (model, case.model())
        )
        return results.llf + fitted - raw
    return results.llf


def outcome(fit, case: Case, maximum: float) -> str:
    with warnings.catch_warnings(record=True) as caught, contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("always")
        try:
            results = fit()
            has_warned = any(each.category is ConvergenceWarning for each in caught)
            said = getattr(results, "mle_retvals", {}).get(
                "converged", getattr(results, "converged", True)
            )
            is_there = reached(results, case) > maximum - 0.01
        except Exception:
            return "misses"
    if not is_there:
        return "wrongly claims to converge" if np.all(said) else "misses"
    return "warns" if has_warned or not np.all(said) else "converges"


def print_convergence() -> None:
    stored, remarks = json.loads(STORED.read_text()), []
    print(
        "| models | cases | raw | each column scaled | `fit_scaled` | ... with a warning "
        "| false claims: raw, scaled, `fit_scaled` |"
    )
    print("| --- |" + " ---: |" * 6)
    for title, rows in SETS.items():
        raw, scaled, ours = Counter(), Counter(), Counter()
        for case in cases(rows):
            names = [
                case.name,
                *(f"{each} on {case.source}" for each in NESTED.get(case.family, ())),
            ]
            maximum = max((stored[name] for name in names if name in stored), default=0)
            raw[outcome(lambda c=case: plainly(c.model()), case, maximum)] += 1
            scaled[outcome(lambda c=case: by_column(c), case, maximum)] += 1
            ours[found := outcome(lambda c=case: fit_scaled(c.model()), case, maximum)] += 1
            if found != "converges":
                remarks.append(f"- {case.name}: {found}")
        there = [each["converges"] + each["warns"] for each in (raw, scaled, ours)]
        wrong = ", ".join(str(each["wrongly claims to converge"]) for each in (raw, scaled, ours))
        print(
            f"| {title} | {' | '.join(map(str, [raw.total(), *there, ours['warns'], wrong]))} |",
            flush=True,
        )
    print("", *remarks, sep="\n")
