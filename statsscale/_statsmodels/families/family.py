"""A model family, and what reading and converting a fit ask of it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from statsmodels.base.model import LikelihoodModelResults

from statsscale._conversion.layout import Coefficients, Layout, Unitless
from statsscale._statsmodels.attributes.change import Change
from statsscale._statsmodels.attributes.copies import shallow_copy
from statsscale._statsmodels.families import common_attributes
from statsscale._statsmodels.families.fitting import Fitting
from statsscale._statsmodels.families.influence import Influence
from statsscale._statsmodels.families.response import Response
from statsscale._statsmodels.families.wording import Wording
from statsscale._statsmodels.versions import SPEC_ATTRIBUTE
from statsscale._transforms.moments import Weights
from statsscale._typing import Array, Model, Results


class Family:
    """A group of statsmodels classes that convert in one way.

    Attributes
    ----------
    models
        The names of the model classes.
    matrices
        The attribute of the model that holds each part's design matrix.
    main_link
        The link of the main design, where the model holds none.
    scale_power, cov_power
        The power of the response's unit in `results.scale`, and in what
        `normalized_cov_params` leaves out of the covariance.
    results_rules, model_rules, data_rules
        A `Rule` for each attribute that statsmodels stores on these objects.
    from_working
        Properties of the results that owe nothing to the design's units. They are read from the
        working fit, where they are computed more precisely.
    reads_design
        Members of the results that read a design matrix, and stay right if terms are implied.
    keeps_rows
        Whether the main matrix, as it was passed, is the one that was fitted.
    names_all_parameters
        Whether the model's `exog_names` go on past the columns of its main design.
    mixins, working_mixins
        Classes of `Overrides` for converted results, and for the working fit.
    fitting, influence, wording
        What `fit_scaled`, the jackknife and the reports each ask of the family.
    response
        What it predicts, if that is not the inverse link of its main design's predictor.
    """

    models = ""
    matrices: Mapping[str, str] = {"main": "exog"}
    formula_attribute, spec_attribute = "formula", SPEC_ATTRIBUTE
    main_link: Any = None
    absorbs_constant, keeps_rows = False, True
    names_all_parameters = True
    scale_power = cov_power = 2

    results_rules = common_attributes.RESULTS
    model_rules = common_attributes.MODEL
    data_rules = common_attributes.DATA
    from_working = "llf llnull llr llr_pvalue aic bic df_modelwc"
    reads_design = "get_margeff get_distribution"
    mixins: tuple[type, ...] = ()
    working_mixins: tuple[type, ...] = ()

    fitting, influence, wording = Fitting(), Influence(), Wording()
    response: Response | None = None

    # Reading a fit

    def require_supported(self, model: Model) -> None:
        """Refuse the options of this model that no conversion can follow."""

    def names(self, model: Model) -> list[Any]:
        """Name each parameter of the flat vector."""
        return list(model.exog_names)

    def labels(self, model: Model) -> Any:
        """Return the index that tables of all the parameters have."""
        return model.data.cov_names

    def layout(self, model: Model) -> Layout:
        extra = getattr(model, "k_extra", 0)
        segments = [Coefficients(len(model.exog_names) - extra), Unitless(extra)]
        return Layout(segments, self.absorbs_constant)

    def column_names(self, model: Model, part: str) -> list[Any]:
        """Name the columns of one part's matrix, as the results show them but with no prefix."""
        segment, at = self.layout(model).coefficients(part)[0]
        names = self.names(model)[at]
        return [name.removeprefix(segment.prefix) for name in names] if segment.prefix else names

    def as_passed(self, model: Model, part: str) -> Any:
        """Return a part's matrix as the user passed it, with any labels or design info."""
        return model.data.orig_exog

    def describe_columns(self, model: Model, part: str, intercept: int | None) -> Any:
        """Return the `Design` of a part that has no formula, or None to go by its column names."""

    def unconverted_columns(self, model: Model) -> dict[str, Sequence[str]]:
        """List the columns of designs that conversion leaves alone, under their descriptions."""
        return {}

    def is_fitted(self, model: Model) -> Any:
        """Pick the fitted rows from among the complete ones."""
        return slice(None)

    def weights(self, model: Model) -> Weights | None:
        return None

    def rank(self, model: Model) -> int | None:
        """Return the rank that the fit took its main design to have, if it says."""
        return None

    def copy_model(self, model: Model) -> Model:
        """Copy a model deeply enough that fitting either leaves the other alone."""
        copy = shallow_copy(model)
        copy.data = shallow_copy(model.data)
        copy.data._cache = {
            n: list(v) if type(v) is list else v for n, v in model.data._cache.items()
        }
        return copy

    # The response

    def is_linear(self, model: Model) -> bool:
        """Tell whether shifting and scaling the response gives the same model."""
        return False

    def response_obstacle(self, model: Model) -> str | None:
        """Say why the response's units cannot change, if they cannot."""
        if not self.is_linear(model):
            return f"this {type(model).__name__} is not linear in it, so that is another model"
        return None

    def link(self, model: Model, part: str = "main") -> Any:
        """Return the statsmodels link that the coefficients of `part` act through, or None."""
        return self.main_link if part == "main" else None

    def moves_with_constant(self, arguments: Mapping[str, Any]) -> bool:
        """Tell whether `predict` with these arguments includes the constant that is absorbed."""
        return False

    def finish_prediction(
        self, results: Results, prediction: Any, arguments: Mapping[str, Any]
    ) -> Any:
        """Complete what `get_prediction` gave for converted `results`."""
        return prediction

    # The covariance

    def covariance(self, results: Results) -> Array | None:
        if not isinstance(results, LikelihoodModelResults):
            return None
        if results.normalized_cov_params is None and "cov_params_default" not in vars(results):
            return None
        return np.asarray(results.cov_params())

    def reported_covariance(self, results: Results) -> Array | None:
        """Return that of the leading parameters that reports show, which are usually all."""
        return self.covariance(results)

    def model_covariance(self, results: Results) -> Array | None:
        """Return the covariance that holds if the model is right, whatever the fit reports."""
        normalized = vars(results).get("normalized_cov_params")
        return None if normalized is None else normalized * results.scale

    # Naming converted results

    def converted_names(self, change: Change) -> list[Any]:
        return change.conversion.names(self.names(change.old_model))

    def exog_names(self, change: Change) -> list[Any]:
        return change.names if self.names_all_parameters else change.main_names
