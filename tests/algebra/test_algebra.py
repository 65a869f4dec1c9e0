"""The algebra on its own: no statsmodels, no formula engine, and no rows."""

import re
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_close

import statsscale
from statsscale import StatsScaleError
from statsscale._algebra import polynomial as poly
from statsscale._algebra.codings import combine
from statsscale._algebra.design import Block, Coding, Constants, Design, Engine, Factor, Term
from statsscale._algebra.elimination import reduce_rows
from statsscale._algebra.expansion import Expansion
from statsscale._algebra.forms import Atom, Power, Product, Scaled, atoms
from statsscale._algebra.units import Units

X, Z = (("x", 0), 1), (("z", 0), 1)
TREATMENT, SUM = np.array([[0.0, 0], [1, 0], [0, 1]]), np.array([[1.0, 0], [0, 1], [-1, -1]])


class TwoLevels(Engine):
    """Codes every factor by one indicator."""

    def arrange(self, terms):
        coding = Coding(np.array([[0.0], [1]]), ["[d]"], full=False)
        return Design(
            [Term(t, [Block(t, {f: coding for f in t if f.levels})]) for t in terms], self
        )

    def evaluate(self, design, frame):
        raise NotImplementedError


def numeric(code, **constants):
    return Factor(
        code, code, constants={f"scale({n})": Constants.of(*c) for n, c in constants.items()}
    )


G = Factor("g", "g", levels=("c", "d"))
SCALED_X = numeric("scale(x)", x=(10, 2))


def test_the_worked_example():
    expansion = Expansion(TwoLevels().arrange([(), (G,), (SCALED_X,), (SCALED_X, G)]), Units())
    assert expansion.target.design.names == ["Intercept", "g[d]", "x", "x:g[d]"]
    expected = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [-5, 0, 0.5, 0], [0, -5, 0, 0.5]]).T
    assert_close(expansion.matrix.toarray(), expected)
    assert_close(expansion.inverse @ expected, np.eye(4))
    assert expansion.implied == []


def test_a_missing_term_is_implied():
    expansion = Expansion(TwoLevels().arrange([(), (SCALED_X,), (SCALED_X, G)]), Units())
    assert (expansion.implied, expansion.inverse) == (["g"], None)


def test_arrays_in_place_of_constants():
    design = TwoLevels().arrange([(), (SCALED_X,), (numeric("I(scale(x) ** 2)", x=(10, 2)),)])
    found = Expansion(design, Units()).apply(
        np.ones((3, 2)), lambda scaling: (np.array([10, 0]), np.array([2, 1]))
    )
    assert_close(found, np.array([[21, -4.5, 0.25], [1, 1, 1]]).T)


def test_opening_a_factor():
    factor = numeric("I(scale(x) ** 2 * np.log(z))", x=(1, 2))
    form = Units().open(factor, TwoLevels())
    assert [type(form), *map(type, form.parts), type(form.parts[0].parts[0])] == [
        Product,
        Power,
        Atom,
        Scaled,
    ]
    assert [atom.label for atom in atoms(form).values()] == ["x", "np.log(z)"]
    assert Units().code(form, factor.code) == "I(x ** 2 * np.log(z))"
    standard = Units(standard={"np.log(z)": Constants.of(3, 4)})
    assert standard.code(form, factor.code) == "I(x ** 2 * scale(np.log(z)))"


def test_polynomials():
    x, z = {(X,): 1, (): -2}, {(Z,): 1}
    assert poly.power(x, 2) == {((("x", 0), 2),): 1, (X,): -4, (): 4}
    assert poly.multiply([x, z]) == {(X, Z): 1, (Z,): -2}
    assert poly.add([x, {(): 2}]) == {(X,): 1}
    assert poly.has_one_top(poly.multiply([x, z]))
    assert not poly.has_one_top(poly.add([x, z]))
    with pytest.raises(StatsScaleError, match="degree"):
        poly.power(x, 65)


def test_one_coding_in_terms_of_others():
    weights = combine([("g", SUM)], [[], [("g", TREATMENT)]])
    assert_close(np.ones((3, 1)) @ weights[0] + TREATMENT @ weights[1], SUM)
    assert combine([("g", SUM)], [[("g", TREATMENT)]]) is None
    assert combine([("g", SUM)], [[], [("g", SUM)]]) == {1: None}


def test_elimination_tells_badly_scaled_rows_from_dependent_ones():
    reduced = reduce_rows(np.array([[1, 1e18, 0, 1], [0, 1e-18, 1, 0], [2, 2e18, 0, 2]]))
    assert reduced.kept == [0, 1]
    with pytest.raises(StatsScaleError, match="contradictory"):
        reduce_rows(np.array([[1, 1, 0], [2, 2, 1]]))


@pytest.mark.parametrize(
    ("package", "libraries"),
    [("_algebra", "statsmodels|patsy|formulaic|sklearn"), ("_conversion", "statsmodels|sklearn")],
)
def test_it_imports_no_library(package, libraries):
    paths = list((Path(statsscale.__file__).parent / package).glob("*.py"))
    assert paths
    assert [
        p.name for p in paths if re.search(rf"(from|import) ({libraries})", p.read_text("utf-8"))
    ] == []
