"""Reading everything that results offer: attributes, methods, and the same of their model."""

import inspect
import re

import numpy as np
import pandas as pd
from cases import DATA
from helpers import assert_close, quietly

from statsscale import StatsScaleError

# The optimiser's path, and objects that are compared through what they give.
NOT_COMPARED = """
    model data family cov_struct params_object rescaling distr M surv link link_precision
    exog_vc mle_retvals mle_settings fit_history history hist iterations iter score_norm
    converged ctol maxiter model_main model_infl model1 model2 model_dist smoother penal
    distribution formula formula_linear design_info model_spec design_info_linear
    model_spec_linear statsscale_specs baseline_cumulative_hazard_function results_zero
    results_count results_wls data_linear
""".split()
# Plots, storage, and fits or optimisations on attributes that are compared.
NOT_CALLED = re.compile(
    r"plot_.*|load|save|remove_data|initialize|bootstrap|set_null_options|conf_int_el|el_test"
    r"|profile_re|params_sensitivity|sensitivity_params|compare_.*_test|outlier_test"
    r"|normalized_cov_params|get_nlfun|get_diagnostic|score_test"
)
# statsmodels itself raises for these, in some families.
UNAVAILABLE = """
    aic bic llf llnull llr llr_pvalue prsquared bsejac bsejhj covjac covjhj hessv score_obsv
    df_modelwc im_ratio resid resid_pearson resid_response fittedvalues resid_anscombe bic_llf
    HC0_se HC1_se HC2_se HC3_se cov_HC0 cov_HC1 cov_HC2 cov_HC3 mse mse_model mse_total ess
    centered_tss uncentered_tss rsquared rsquared_adj fvalue f_pvalue lnalpha lnalpha_std_err
    get_margeff get_influence get_prediction get_distribution get_distribution_params predict
    get_hat_matrix_diag get_robustcov_results info_criteria pseudo_rsquared llf_scaled qic
    wald_test_terms t_test_pairwise summary2 t_test wald_test f_test test_significance
    resid_misclassified margeff bse_re predict_prob loglike loglikeobs score score_obs hessian
    model.predict
""".split()


def _new_rows(fit):
    model, arguments = fit.model, {"exog": DATA[:5]}
    for name in ("exog_infl", "exog_precision"):
        if name in vars(model) or name in getattr(model, "_later", ()):
            arguments[name] = getattr(model, name)[:5]
    if hasattr(model, "smoother"):
        arguments["exog_smooth"] = DATA[["c"]][:5]
    return arguments


def _rows(fit):
    return np.eye(np.size(fit.params))[1:3]


def _statistic(test):
    return [test.statistic, test.pvalue]


def _words(summary):
    """Split a summary into its words and numbers, leaving out when and how it was fitted."""
    text = re.sub(
        r"\d\d:\d\d(:\d\d)?|(No\. [Ii]terations|Num\. iterations|[cC]onverged): +(\[.*\]|\S+)",
        "",
        str(summary),
    )
    return [word for word in re.split(r"[\s=]+", text) if word.strip("-")]


def _margins(margins):
    return [margins.margeff, margins.margeff_se]


CALLS = {
    "conf_int": lambda f, fit: f(0.1),
    "cov_params": lambda f, fit: [f(), getattr(fit, "_results", fit).cov_params(_rows(fit))],
    "f_test": lambda f, fit: _statistic(f(_rows(fit))),
    "t_test": lambda f, fit: _statistic(f(_rows(fit)[:, : getattr(fit, "k_fe", None)])),
    "wald_test": lambda f, fit: _statistic(f((_rows(fit), [0.1, 0.2]), scalar=True)),
    "wald_test_terms": lambda f, fit: f(scalar=True).table,
    "t_test_pairwise": lambda f, fit: f("g").result_frame.iloc[:, :4],
    "get_margeff": lambda f, fit: [_margins(f()), _margins(f(at="mean"))],
    "get_influence": lambda f, fit: f().summary_frame(),
    "get_prediction": lambda f, fit: [
        f(**_new_rows(fit)).summary_frame().to_numpy(),
        f().summary_frame().to_numpy(),
    ],
    "get_distribution": lambda f, fit: f().mean(),
    "get_distribution_params": lambda f, fit: f(),
    "get_hat_matrix_diag": lambda f, fit: f(),
    "get_robustcov_results": lambda f, fit: f("HC2").cov_params(),
    "info_criteria": lambda f, fit: f("bic"),
    "llf_scaled": lambda f, fit: f(),
    "partial_values": lambda f, fit: f(0, include_constant=False),
    "test_significance": lambda f, fit: _statistic(f(0)),
    "margeff": lambda f, fit: f(),
    "predict_prob": lambda f, fit: f(),
    "pred_table": lambda f, fit: f(),
    "predict": lambda f, fit: [
        getattr(p, "predicted_values", p) for p in (f(), f(**_new_rows(fit)))
    ],
    "pseudo_rsquared": lambda f, fit: f(),
    "qic": lambda f, fit: f(scale=1.0),
    "standard_errors": lambda f, fit: f("naive"),
    "summary": lambda f, fit: _words(f()),
    "summary2": lambda f, fit: _words(f()),
}


def _model_calls(model, params):
    return {
        "model.predict": lambda: getattr(p := model.predict(params), "predicted_values", p),
        **{
            name: lambda name=name: getattr(model, name)(params.copy())
            for name in ("loglike", "loglikeobs", "score", "score_obs", "hessian")
            if hasattr(model, name)
            and not (name in ("score", "hessian") and hasattr(model, "exog_vc"))
        },
    }


def read(fit, params=None):
    """Return each value, or the error that reading it raised. With `params`, the model's too."""
    readers = {"fvalue": None} if "fvalue" in dir(fit) else {}  # it sets f_pvalue, so goes first
    holders = (
        {"": fit} if params is None else {"": fit, "model.": fit.model, "data.": fit.model.data}
    )
    for prefix, holder in holders.items():
        for name in (n for n in dir(holder) if n[0] != "_" and n not in NOT_COMPARED):
            inner = getattr(holder, "_results", holder)
            static = inspect.getattr_static(inner, name, None)
            is_method = (
                inspect.isfunction(static)
                or inspect.ismethod(static)
                or isinstance(static, classmethod | type)
            )
            if not (is_method or (name in CALLS and name != "standard_errors" and not prefix)):
                readers[prefix + name] = lambda holder=holder, name=name: getattr(holder, name)
            elif not prefix and not NOT_CALLED.fullmatch(name):  # a new method must join CALLS
                readers[name] = lambda call=CALLS[name], name=name: call(getattr(fit, name), fit)
    if params is not None:
        readers |= _model_calls(fit.model, params)

    values = {}
    for name, reader in readers.items():
        try:
            values[name] = quietly(reader)
        except Exception as error:
            values[name] = error
        if vars(fit.model).get("model_main") and fit.model.endog is not None:
            fit.model.model_main.endog = fit.model.endog  # which a failed predict leaves as zeros
    return values


def assert_same(found, expected, rtol, name):
    if name.startswith("summary"):
        assert len(found) == len(expected), name
        for ours, theirs in zip(found, expected, strict=True):
            if ours != theirs:  # they may differ in the last digit that is shown
                last = 10.0 ** (
                    int(theirs.partition("e")[2] or 0)
                    - len(theirs.partition("e")[0].partition(".")[2])
                )
                assert abs(float(ours) - float(theirs)) <= 1.01 * last + rtol * abs(
                    float(theirs)
                ), name
    elif name == "null":  # which is 0 in standard units
        assert_close(found + 1, expected + 1, rtol, name)
    elif isinstance(expected, pd.DataFrame) and name == "data.frame":
        pd.testing.assert_frame_equal(found, expected)
    else:
        assert_close(found, expected, rtol, name, floor=1)


def assert_like_refit(ours, theirs, rtol, skip=()):
    """Compare all that a refit offers."""
    assert type(ours).__name__ == type(theirs).__name__
    params = np.asarray(theirs.params) * 1.001
    found, expected = read(ours, params), read(theirs, params)
    failing = {name: value for name, value in expected.items() if isinstance(value, Exception)}
    assert {name: error for name, error in failing.items() if name not in UNAVAILABLE} == {}
    compared = {name: expected[name] for name in expected.keys() - failing.keys() - set(skip)}
    assert len(compared) >= 35
    assert_all_same(found, compared, rtol)


def assert_all_same(found, expected, rtol):
    faults = []
    for name, value in expected.items():
        try:
            if isinstance(found[name], Exception):
                raise found[name]
            assert_same(found[name], value, rtol, name)
        except Exception as error:
            faults.append(f"{name}: {' '.join(repr(error).split())[:230]}")
    assert not faults, " | ".join(faults)


def is_refusal(value):
    return isinstance(value, StatsScaleError)
