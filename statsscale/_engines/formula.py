"""`formula`: text that either engine reads with our `scale` and its colon."""

from collections.abc import Iterator

import patsy

from statsscale._engines.choice import uses_formulaic
from statsscale._engines.patsy_factor import model_description
from statsscale._errors import StatsScaleError
from statsscale._syntax.bitwise import refuse_bitwise
from statsscale._syntax.colons import find_scale_calls
from statsscale._syntax.portable import without_extensions


class Formula(str):
    """To patsy, a description of `typed`. To anything else, text that the engine can parse."""

    typed: str

    def __patsy_get_model_desc__(self, eval_env: patsy.EvalEnvironment) -> patsy.ModelDesc:
        refuse_bitwise(self.typed)
        return model_description(self.typed)

    def __iter__(self) -> Iterator[str]:
        """formulaic starts to read here. A check in `formula` would also refuse saved fits."""
        if uses_formulaic():
            refuse_bitwise(self.typed, is_python=False)
        return super().__iter__()

    def __reduce__(self) -> tuple:
        return formula, (self.typed,)


def formula(text: str) -> str:
    """Prepare a formula in which ``scale`` is statsscale's and ``:`` multiplies inside it.

    ``scale(x1:x2)`` scales the product, with one mean and one SD, whereas
    ``scale(x1):scale(x2)`` multiplies two z-scores.

    Parameters
    ----------
    text : str
        A formula. The caller's own names resolve as they do in any formula.

    Returns
    -------
    str
        Text that any function of ``statsmodels.formula.api``, ``from_formula`` method,
        ``patsy.dmatrix`` or ``patsy.dmatrices`` accepts.

    Notes
    -----
    formulaic lets no formula bind a name. Under it, import `scale` or use `statsscale.api`;
    ``scale(x1:x2)`` is then named ``scale(1.0 * x1 * x2)``.

    Examples
    --------
    >>> import patsy
    >>> from statsscale import formula
    >>> data = {"a": [1, 2, 3], "b": [6, 4, 5]}
    >>> patsy.dmatrix(formula("scale(a:b) + scale(a):scale(b)"), data).design_info.column_names
    ['Intercept', 'scale(a:b)', 'scale(a):scale(b)']
    """
    if not isinstance(text, str):
        raise StatsScaleError(f"A formula must be a string, not a {type(text).__name__}.")
    typed = getattr(text, "typed", text)
    find_scale_calls(typed)  # refuses an ambiguous colon now, not in the middle of a fit
    prepared = Formula(without_extensions(typed) if uses_formulaic() else typed)
    prepared.typed = typed
    return prepared


formula.__module__ = "statsscale"  # as pickles name it
