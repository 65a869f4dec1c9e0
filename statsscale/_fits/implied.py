"""What results with implied terms refuse: to refit the wider design, or to invert its Hessian."""

from typing import Any, NoReturn

from statsscale._errors import StatsScaleError
from statsscale._fits.conversion import Conversion
from statsscale._fits.copies import Overrides, from_working


def refusal(what: str, conversion: Conversion) -> StatsScaleError:
    return StatsScaleError(
        f"{what} would treat {', '.join(conversion.implied)} as free, but the fit only implies "
        "those terms. Use it on the original fit, or add the terms to the formula."
    )


class _Refused:
    """A method that raises when it is called or, if `at_once`, an attribute that raises."""

    def __init__(self, at_once: bool = False, what: str | None = None) -> None:
        self.at_once, self.what = at_once, what

    def __set_name__(self, owner: type, name: str) -> None:
        self.what = self.what or name

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        def refuse(*args: Any, **keywords: Any) -> NoReturn:
            raise refusal(str(self.what), getattr(instance, "_owner", instance)._conversion)

        return refuse() if self.at_once and instance is not None else refuse


class NotRefittable(Overrides):
    fit = _Refused()
    fit_constrained = _Refused()
    fit_regularized = _Refused()
    iterative_fit = _Refused()


class WithImpliedTerms(Overrides):
    fvalue = from_working()
    f_pvalue = from_working()

    _get_robustcov_results = _Refused()
    bootstrap = _Refused()
    conf_int_el = _Refused()
    el_test = _Refused()
    get_diagnostic = _Refused()
    params_sensitivity = _Refused()
    plot_added_variable = _Refused()
    plot_ceres_residuals = _Refused()
    plot_partial_residuals = _Refused()
    profile_re = _Refused()
    score_test = _Refused()
    sensitivity_params = _Refused()

    bsejac = _Refused(at_once=True)
    bsejhj = _Refused(at_once=True)
    covjac = _Refused(at_once=True)
    covjhj = _Refused(at_once=True)
    im_ratio = _Refused(at_once=True)


class NoSequentialAnova:
    effects = _Refused(at_once=True, what="anova_lm")  # the first thing that it asks for
