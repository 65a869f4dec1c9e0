"""The way in: from any results to the original fit, its designs and its estimates."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from statsmodels.base.wrapper import ResultsWrapper

from statsscale._algebra.columns import column_design
from statsscale._algebra.design import Design
from statsscale._conversion.estimates import Estimates
from statsscale._conversion.parameter_map import Conversion
from statsscale._conversion.recipe import Recipe
from statsscale._errors import StatsScaleError
from statsscale._statsmodels.families import family_of, nearest_family
from statsscale._statsmodels.kept import bases_of, is_fitted_scaled, undetermined_of
from statsscale._statsmodels.reading.constant import constant_weights
from statsscale._statsmodels.reading.designs import read_designs
from statsscale._statsmodels.reading.origin import origin_of
from statsscale._statsmodels.reading.snapshot import snapshot, unwrap
from statsscale._transforms.moments import Weights
from statsscale._typing import Model, Results


class Fit:
    """The original fit behind any results.

    Attributes
    ----------
    source, model
        A private copy of the original fit, and its model.
    family, layout, designs
        What kind of model it is, what its parameters are, and its designs by part.
    passed
        The conversion that made the results that were passed, or None if they are the original.
    wrapper
        What wrapped them, if anything.
    """

    def __init__(self, results: Results) -> None:
        self.wrapper = results if isinstance(results, ResultsWrapper) else None
        inner = unwrap(results)
        origin = origin_of(inner)
        if origin and not origin.is_unchanged:
            raise StatsScaleError(
                "The parameters or covariance of these converted results were changed "
                "afterwards, which would be lost. Make that change on the original fit."
            )
        self.passed = origin.conversion if origin else None
        original = origin.source if origin else inner
        self.family = family_of(original.model)
        self.source = snapshot(original)
        if hasattr(original, "use_t"):
            self.source.use_t = inner.use_t
        self.model = self.source.model
        if self.model.exog is None and self.model.exog_names is None:
            raise StatsScaleError(
                "remove_data() took this fit's column names. Convert it before that."
            )
        self.layout = self.family.layout(self.model)
        if self.layout.size != self.source.params.size:
            read_designs(self.model)  # raises a more specific error, if there is one
            raise StatsScaleError(
                f"This {type(self.model).__name__} fit has {self.source.params.size} parameters, "
                f"but its columns and names account for {self.layout.size}, so the units of the "
                "rest are not known. Leave exog_names at its length, and use the model's own fit."
            )

    @cached_property
    def designs(self) -> dict[str, Design]:
        return read_designs(self.model)

    @cached_property
    def estimates(self) -> Estimates:
        """Those of the original fit's estimates that reports show."""
        return estimates_of(self.source, reported=True)

    @cached_property
    def weights(self) -> Weights | None:
        """The weights that the rows have in means and SDs."""
        if self.model.exog is None:
            raise StatsScaleError(
                "Cannot take means and SDs: remove_data() took the fitted rows and their weights. "
                "Do this before remove_data(), or pass the numbers."
            )
        return self.family.weights(self.model)

    @cached_property
    def raw_recipe(self) -> Recipe:
        """The recipe for raw units, with all that is known about columns scaled beforehand."""
        known = self.passed.recipe if self.passed else Recipe()
        return self.with_constant(Recipe(known.prescaled, aliases=known.aliases))

    def with_constant(self, recipe: Recipe) -> Recipe:
        """Add to `recipe` the columns that stand in for an intercept, where a design has none."""
        parts = [p for p in self.layout.parts if p != "main" or not self.layout.absorbs_constant]
        found = {
            p: constant_weights(self.model, p, self.designs[p], recipe.units(p)) for p in parts
        }
        return replace(recipe, constant_weights={p: each for p, each in found.items() if each})

    def conversion(self, recipe: Recipe | None) -> Conversion:
        """Map the fitted parameters to the units of `recipe`, or with None to the formula's."""
        if recipe is None:
            return basis_conversion(self.model)
        conversion = Conversion(
            self.layout, self.designs, recipe, bases_of(self.model), undetermined_of(self.model)
        )
        if conversion.response is not None:
            self.require_linear()
        return conversion

    def require_linear(self) -> None:
        if obstacle := self.family.response_obstacle(self.model):
            raise StatsScaleError(
                f"Cannot change the units of the response {self.model.endog_names}: {obstacle}. "
                "Leave the response raw in the formula and out of center and scale, and pass "
                "response=False to standardized."
            )


def require_finite(results: Results) -> None:
    """Refuse to report on a fit that broke down."""
    cov = vars(results).get("normalized_cov_params")
    has_stopped_short = not np.all(vars(results).get("mle_retvals", {}).get("converged", True))
    has_no_errors = cov is None or np.isnan(cov).all()
    is_plain = not is_fitted_scaled(results.model) and "trimmed" not in vars(results)
    if not np.isfinite(results.params).all() or (is_plain and has_stopped_short and has_no_errors):
        raise StatsScaleError(
            f"This {type(results.model).__name__} fit did not converge: it ended with NaN for its "
            "estimates or their errors. Fit it with fit_scaled(model) in place of model.fit()."
        )


def basis_conversion(model: Model) -> Conversion:
    """Map from the columns that were fitted to the model's own, whatever those are made of."""
    family = family_of(model)
    layout = family.layout(model)
    designs = {
        p: column_design(range(len(family.column_names(model, p))), None) for p in layout.parts
    }
    return Conversion(layout, designs, None, bases_of(model), undetermined_of(model))


def estimates_of(results: Results, reported: bool = False) -> Estimates:
    """Read the estimates of unwrapped results of any class."""
    family = nearest_family(results.model)
    cov, df = (family.reported_covariance if reported else family.covariance)(results), np.inf
    if getattr(results, "use_t", False):
        df = float(getattr(results, "df_resid_inference", getattr(results, "df_resid", np.inf)))
    model_cov = None if cov is None else family.model_covariance(results)
    at = slice(None if cov is None else len(cov))
    labels, values = family.labels(results.model)[at], np.ravel(results.params, "F")[at]
    return Estimates(labels, values, cov, df, model_cov, undetermined_of(results.model))
