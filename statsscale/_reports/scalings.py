"""The two scaled forms of a raw formula that `compare_scalings` sets beside it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from statsscale._algebra.design import Constants, Factor
from statsscale._algebra.forms import atoms
from statsscale._algebra.target import Target
from statsscale._algebra.units import Units
from statsscale._errors import StatsScaleError
from statsscale._statsmodels.reading.fit import Fit
from statsscale._statsmodels.reading.rows import numbered_frame
from statsscale._syntax.expression import key, parse
from statsscale._transforms.columns import Columns
from statsscale._transforms.constants import Options, learn
from statsscale._typing import Array
from statsscale._units.inputs import atom_inputs, atom_values


def scaled_terms(raw: Fit) -> dict[str, list[tuple[Factor, ...]]]:
    """For each scaled way, give each term's factors, with the constants `scale` would learn."""
    design = raw.designs["main"]
    target = Target(design, Units(opening="variables", opens_orthogonal=False))
    inputs = [each for each in atom_inputs(raw.model, "main", target) if each.width == 1]
    if target.changed or not inputs:
        fault = (
            f"scales {next(iter(target.changed)).name} already"
            if target.changed
            else "has no numeric input"
        )
        raise StatsScaleError(f"The formula {fault}. Pass a raw one, such as 'y ~ x1 * x2'.")
    frame = numbered_frame(raw.model)  # `scale` learns from rows that the fit drops, too
    is_whole = len(frame) == len(raw.model.endog)
    values = {
        i.key: i.values() if is_whole else atom_values(target, [i.key], frame)[i.key]
        for i in inputs
    }
    units = Units(
        standard={i.key: _learnt(values[i.key], i.label) for i in inputs},
        opening="variables",
        opens_orthogonal=False,
    )

    def is_input(factor: Factor) -> bool:
        return factor in target.forms and not atoms(target.forms[factor]).keys().isdisjoint(values)

    terms: dict[str, list[tuple[Factor, ...]]] = {"inputs": [], "product": []}
    for term in design.terms:
        numeric = [factor for factor in term.factors if is_input(factor)]
        by_input = {factor: _by_input(factor, target, units) for factor in numeric}
        terms["inputs"].append(tuple(by_input.get(f, f) for f in term.factors))
        as_one = {numeric[0]: _as_one(numeric, target, values)} if numeric else {}
        terms["product"].append(
            tuple(as_one.get(f, f) for f in term.factors if f not in numeric[1:])
        )
    return terms


def _by_input(factor: Factor, target: Target, units: Units) -> Factor:
    """Return `factor` with a `scale` around each of its inputs."""
    form = target.forms[factor]
    code = units.code(form, factor.code)
    learnt = {
        key(parse(units.atom_code(atom)).tree): units.standard[name]
        for name, atom in atoms(form).items()
        if name in units.standard
    }
    constants = {**factor.constants, **learnt}
    return replace(factor, name=target.engine.name(code), code=code, constants=constants)


def _as_one(factors: Sequence[Factor], target: Target, values: Mapping[str, Array]) -> Factor:
    """Return the product of `factors` inside one `scale`."""
    code = f"scale({':'.join(factor.code for factor in factors)})"
    widest = max(factors, key=lambda factor: len(factor.labels))
    columns = []
    for j in range(len(widest.labels)):
        monomials = [next(iter(target.fitted[f][j % len(f.labels)])) for f in factors]
        powers = (values[name] ** n for monomial in monomials for (name, _), n in monomial)
        columns.append(reduce(np.multiply, powers))
    constants = {call: each for factor in factors for call, each in factor.constants.items()}
    constants[key(parse(code).tree)] = _learnt(np.hstack(columns), code)
    return Factor(target.engine.name(code), code, widest.labels, None, constants)


def _learnt(values: Array, name: str) -> Constants:
    columns = Columns(values, [name] * values.shape[1], "compare_scalings()")
    return learn(columns, Options.read(columns, True, True, 1))
