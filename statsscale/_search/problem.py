"""A model in orthogonal columns, and the search for its best fit."""

import warnings
from typing import Any

import numpy as np

from statsscale._conversion.basis import Basis
from statsscale._conversion.layout import Coefficients
from statsscale._conversion.parameter_map import Conversion
from statsscale._errors import StatsScaleError
from statsscale._search.attempt import Attempt, attempt
from statsscale._search.basis import orthogonal_basis
from statsscale._statsmodels.attributes.change import Change
from statsscale._statsmodels.families import family_of
from statsscale._statsmodels.kept import keep_bases
from statsscale._statsmodels.reading.fit import basis_conversion
from statsscale._statsmodels.reading.rows import fitted_matrix
from statsscale._statsmodels.reading.snapshot import model_snapshot
from statsscale._typing import Array, Model

# These describe the parameters one by one, so in other columns they would mean something else.
_TIED_TO_COLUMNS = {"bounds", "constraints", "cov_params_func", "start_direc", "fargs"}
# These say nothing about the optimiser, so another may be tried.
_ABOUT_THE_MODEL = set(
    "cov_type cov_kwds use_t disp reml scale groups free cov_pen start_params".split()
)


class Problem:
    """A model with the orthogonal columns of its designs, ready to be fitted more than once."""

    def __init__(self, model: Model, given: dict[str, Any]) -> None:
        self.family = family = family_of(model)
        self.model = model_snapshot(model)
        self.given = {n: v for n, v in given.items() if v is not None}
        family.fit_keywords(self.model, self.given)
        preliminary = given.get("optim_kwds_prelim") or {}
        tied = (_TIED_TO_COLUMNS & self.given.keys()) | ({"start_params"} & preliminary.keys())
        for name in tied:
            raise StatsScaleError(
                f"fit_scaled cannot pass on {name}: it is tied to the model's own columns, and "
                "others are fitted. Leave it out, or call model.fit."
            )
        layout = family.layout(self.model)
        has_several = np.ndim(self.model.endog) > 1 and family.is_linear(self.model)
        if self.model.exog is None or has_several:
            raise StatsScaleError(
                "fit_scaled needs one response and its design. Build the model again."
            )
        self.matrices = {part: getattr(self.model, family.matrices[part]) for part in layout.parts}
        bases = {}
        for part in family.parts_to_condition(self.model, self.given):
            matrix = np.asarray(self.matrices[part]).reshape(len(self.model.endog), -1)
            names = family.column_names(self.model, part)
            absorbs = part == "main" and layout.absorbs_constant
            basis, columns = orthogonal_basis(matrix, names, absorbs)
            bases[part] = Basis(basis, self.matrices[part], is_orthogonal=True)
            self.matrices[part] = columns
        keep_bases(self.model, bases)
        self.conversion: Conversion = basis_conversion(self.model)

    def attempt(self, changes: dict[str, Any]) -> Attempt:
        keywords, conversion = dict(self.given), self.conversion
        if "start_params" in keywords and "start_params" not in changes:
            keywords["start_params"] = self.family.start_as_fitted(
                self.model, keywords["start_params"], self._as_fitted
            )
        if callback := keywords.get("callback"):
            size = conversion.layout.size
            keywords["callback"] = lambda x, *rest: callback(
                conversion.params(x) if np.size(x) == size else x, *rest
            )
        keywords = self.family.fit_keywords(self.model, keywords | changes)
        return attempt(self.family, self._conditioned(), keywords)

    def best_attempt(self) -> Attempt:
        """Fit, and while that has not converged, try other optimisers and the null start."""
        best = self._rescued(self.attempt({}))
        may_restart = self.family.retries_from_null and "start_params" not in self.given
        if not best.converged and may_restart and (start := self._null_start()):
            another = self._rescued(self.attempt(start))
            return another if another.beats(best) else best
        return best

    def _rescued(self, best: Attempt) -> Attempt:
        """Try the family's other optimisers, and once more from the best of those."""
        for _ in range(2 if self.given.keys() <= _ABOUT_THE_MODEL else 0):
            if best.converged:
                break
            earlier = best
            for changes in self.family.second_attempts(self._conditioned(), best.results):
                if not best.converged and (another := self.attempt(changes)).beats(best):
                    best = another
            if best.objective < earlier.objective + 1e-3:
                break
        return best

    def _conditioned(self) -> Model:
        model = self.family.copy_model(self.model)
        change = Change(self.family, self.conversion, self.model, self.matrices.__getitem__)
        change.model = model
        for name, rule in self.family.model_rules.items():
            if rule.kind == "dropped":
                model.__dict__.pop(name, None)
            elif rule.kind == "design" and vars(model).get(name) is not None:
                setattr(model, name, rule.convert(change, vars(model)[name]))
        self.family.refresh(model)
        return model

    def _as_fitted(self, params: Array) -> Array:
        """Turn parameters in the model's units into those of the orthogonal columns."""
        if len(params) != self.conversion.layout.size:
            raise StatsScaleError(
                f"start_params has {len(params)} values, but the model has "
                f"{self.conversion.layout.size} parameters. Pass one for each."
            )
        matrix = self.conversion.matrix[:, :-1]
        sizes = abs(matrix).max(axis=1)
        return np.linalg.solve(matrix / sizes[:, None], params / sizes)

    def _null_start(self) -> dict[str, Any] | None:
        """Return the intercept-only fit as a start, if it can be had."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            null = self.family.intercept_only(self.model)
        own_start = {"start_params": self.family.intercept_only_start(null)}
        keywords = self.family.fit_keywords(null, own_start)
        results = attempt(self.family, null, keywords).results
        if results is None:
            return None
        params, start = results.params.ravel("F"), []
        layouts = self.conversion.layout, self.family.layout(null)
        for (segment, _), (_, at) in zip(*layouts, strict=True):
            if isinstance(segment, Coefficients):  # the constant's share in each column
                start.append(params[at] * self.matrices[segment.part].mean(axis=0))
            else:
                start.append(params[at])
        return {"start_params": np.concatenate(start)}

    def blame(self, direction: Array | None) -> str:
        """Name the parameters that do most to move the fit along `direction`."""
        if direction is None:
            return ""
        effects = abs(self.conversion.apply(direction[:, None])[:, 0])
        names = self.family.names(self.model)
        for segment, at in self.conversion.layout:
            if isinstance(segment, Coefficients):
                spans = np.ptp(np.asarray(fitted_matrix(self.model, segment.part), float), axis=0)
                effects[at] *= spans if spans.any() else 1
                columns = self.family.column_names(self.model, segment.part)
                names[at] = [f"{segment.prefix}{name}" for name in columns]
        moving = dict.fromkeys(
            str(names[j]) for j in np.argsort(-effects)[:8] if effects[j] >= 0.1 * effects.max()
        )
        return f": the estimates of {', '.join(moving)} are not settled"
