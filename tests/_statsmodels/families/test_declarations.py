"""Each attribute that statsmodels stores has a rule, and each rule has an attribute."""

import ast
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import statsmodels
import statsmodels.api as sm
from cases import CASES, DATA, RAW, SCALED, F, from_formula
from helpers import quietly
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.regression.mixed_linear_model import MixedLMParams
from walk import read

import statsscale.api as smf
from statsscale import StatsScaleError, fit_scaled, unscale
from statsscale._statsmodels.families import FAMILIES, family_of

# Only one of the supported releases of statsmodels has these.
VERSIONED = """
    exog_Q exog_R _nobs_int _summary_cache _summary_statistics_cache _exposure_name _offset_name
    _freq_weights_name _var_weights_name _groups_name _dep_data_names _has_exposure _has_offset
    _optim_hessian _separation_etext _tmp_like_exog cov weights groups
""".split()


def with_options():
    """Yield fits whose options, or later calls, make statsmodels store more."""
    d, few = DATA, DATA[:60]
    yield smf.ols("y ~ a", d).fit_regularized(alpha=0.1)
    yield (ols := smf.ols("y ~ a", d, hasconst=True).fit_regularized(alpha=0.1, refit=True))
    ols.model.score(ols.params, scale=1.0)
    yield smf.glm("y ~ a + b", d).fit_constrained("a = b")
    yield smf.logit("yes ~ a", d).fit_regularized(alpha=0.1, disp=0)
    yield (logit := smf.logit("yes ~ a", d).fit(disp=0))
    logit.set_null_options(attach_results=True)
    yield smf.gee("y ~ a", "group", d, dep_data="0 + flag", cov_struct=sm.cov_struct.Nested()).fit()
    yield smf.gee("y ~ a", "group", d).fit_regularized(0.1)
    yield smf.phreg("time ~ a", d).fit_regularized(alpha=0.01)
    yield smf.conditional_poisson("count ~ 0 + a", d, groups="group", offset=d.b).fit()
    yield smf.mixedlm("y ~ a", d, groups="group").fit(
        free=MixedLMParams.from_components(np.ones(2), np.eye(1))
    )
    yield (ordered := from_formula(OrderedModel, "grade ~ b", few).fit(disp=0))
    ordered.bootstrap(2)
    yield fit_scaled(sm.GLM(d.y, sm.add_constant(d.a), F.Gaussian()))._results._change.old_results
    yield fit_scaled(CASES["truncated poisson"].build(*RAW, d))._results._change.old_results
    yield fit_scaled(
        smf.logit("yes ~ yes_too", d.assign(yes_too=d.yes))
    )._results._change.old_results
    for cls, response in [(sm.BinomialBayesMixedGLM, "yes"), (sm.PoissonBayesMixedGLM, "count")]:
        model = cls.from_formula(f"{response} ~ b", {"group": "0 + C(group)"}, few)
        yield model.fit_vb() if response == "yes" else model.fit_map()


@cache
def stored_names():
    """Give the attributes that statsmodels stores, by family and by the rules that cover them."""
    seen = defaultdict(set)
    for fit in [*(case(RAW) for case in CASES.values()), *quietly(list, with_options())]:
        seen[family_of(fit.model), "results_rules"] |= vars(fit).keys() - {"_results", "__doc__"}
        fit = getattr(fit, "_results", fit)
        if not type(fit).__name__.startswith("Bayes"):
            read(fit, fit.params)
        for rules, holder in [
            ("results_rules", fit),
            ("model_rules", fit.model),
            ("data_rules", fit.model.data),
        ]:
            seen[family_of(fit.model), rules] |= vars(holder).keys()
    return seen


def test_every_family_has_a_case():
    assert {family for family, _ in stored_names()} == set(FAMILIES.values())


def test_every_attribute_has_a_rule():
    missing = {
        (family.models, rules): names - getattr(family, rules).keys()
        for (family, rules), names in stored_names().items()
    }
    assert {where: names for where, names in missing.items() if names} == {}


def test_every_rule_has_an_attribute():
    declared = {
        (rules, name) for family, rules in stored_names() for name in getattr(family, rules)
    }
    used = {(rules, name) for (_, rules), names in stored_names().items() for name in names}
    assert {each for each in declared - used if each[1] not in VERSIONED} == set()


def probed_names():
    """Find the names that statsmodels looks for with a fallback, which would swallow our error."""
    root, names = Path(statsmodels.__file__).parent, set()
    for path in root.rglob("*.py"):
        text = path.read_text("utf-8")
        if {"tests", "tsa", "sandbox"}.isdisjoint(path.relative_to(root).parts) and "attr(" in text:
            for node in ast.walk(quietly(ast.parse, text)):
                match node:
                    case ast.Call(ast.Name("hasattr"), [_, ast.Constant(name)]) | ast.Call(
                        ast.Name("getattr"), [_, ast.Constant(name), _]
                    ):
                        names.add(name)
    return names


def test_nothing_that_statsmodels_probes_is_withheld():
    probed = probed_names()
    assert {"exposure", "offset", "weights", "df_resid_inference"} <= probed
    kinds = {
        (name, rule.kind)
        for family in FAMILIES.values()
        for name, rule in (family.results_rules | family.model_rules | family.data_rules).items()
        if name in probed and rule.kind in ("withheld", "design")
    }
    # These are withheld only along with exog, which their fallbacks read.
    assert {name for name, _ in kinds} <= {"wexog", "effects", "exog_Q", "exog_R", "_tmp_like_exog"}


def test_what_has_no_rule_is_withheld():
    scaled = CASES["glm newton"](SCALED)
    scaled._results.effect = scaled.model.start = scaled.model.data.note = scaled.params.iloc[1]
    scaled.mle_retvals["last_step"] = scaled.on_the_wrapper = 0.1
    raw = unscale(scaled)
    for reader in [
        lambda: raw.effect,
        lambda: raw.on_the_wrapper,
        lambda: raw.model.start,
        lambda: raw.model.data.note,
        lambda: raw.mle_retvals["last_step"],
        lambda: raw.mle_retvals["Hessian"],
    ]:
        with pytest.raises(StatsScaleError, match="Read it from the original fit") as caught:
            reader()
        assert isinstance(caught.value, AttributeError)
    assert "effect" not in dir(raw)
    assert raw.mle_retvals.get("Hessian") is None
    assert raw.mle_retvals["converged"]
    raw._results.effect = 3
    assert raw.effect == 3
