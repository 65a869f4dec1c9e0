"""Which warnings fail the tests, by the filters in pyproject.toml."""

import warnings

import pytest


def warn_from(module, category):
    warnings.warn_explicit("planted", category, "planted.py", 1, module)


@pytest.mark.parametrize("category", [DeprecationWarning, FutureWarning])
def test_only_our_own_deprecated_calls_fail(category):
    warn_from("statsmodels.tsa.base", category)
    for module in ("statsscale", "statsscale._search.solve", __name__):
        with pytest.raises(category):
            warn_from(module, category)


def test_a_numerical_warning_fails_wherever_it_arises():
    with pytest.raises(RuntimeWarning):
        warn_from("statsmodels.discrete.discrete_model", RuntimeWarning)
