"""Count correct digits on NIST's Statistical Reference Datasets for linear regression."""

import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as plain

import statsscale.api as smf
from statsscale import fit_scaled, unscale


def read(path: Path) -> tuple[pd.DataFrame, dict[int, float]]:
    """Return a file's data, and its certified coefficients by number; 0 is the intercept."""
    text = path.read_text()
    first, last = map(int, re.search(r"Data\s+\(lines (\d+) to (\d+)\)", text).groups())
    rows = np.loadtxt(text.splitlines()[first - 1 : last], ndmin=2)
    names = ["y", *(f"x{i}" for i in range(1, rows.shape[1]))]
    certified = {int(i): float(value) for i, value in re.findall(r"^\s*B(\d+)\s+(\S+)", text, re.M)}
    return pd.DataFrame(rows, columns=names), certified


def formula(data: pd.DataFrame, certified: dict[int, float], wrap: str) -> str:
    terms = [wrap.format(name) for name in data.columns[1:]]
    if len(terms) == 1:
        terms += [f"I({terms[0]} ** {power})" for power in range(2, max(certified) + 1)]
    return f"y ~ {int(0 in certified)} + {' + '.join(terms)}"


def digits(fit, certified: dict[int, float]) -> str:
    """The log relative error of the worst coefficient, between 0 and 15."""
    exact = np.array(list(certified.values()))
    error = np.max(abs(fit.params.to_numpy() / exact - 1))
    return f"{max(-np.log10(max(error, 1e-15)), 0) + 0:.1f}"


def print_digits(folder: Path) -> None:
    print("| set | scaled, then unscaled | `fit_scaled` | raw, pinv | raw, qr |")
    print("| --- |" + " ---: |" * 4)
    for path in sorted(folder.glob("*.dat")):
        data, certified = read(path)
        # Centring would give a line through the origin an intercept, and so another model.
        wrap = "scale({})" if 0 in certified else "scale({}, center=False)"
        fits = [unscale(smf.ols(formula(data, certified, wrap), data).fit())]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about the raw designs' rank
            raw = formula(data, certified, "{}")
            fits += [fit_scaled(plain.ols(raw, data))]
            fits += [plain.ols(raw, data).fit(method=method) for method in ("pinv", "qr")]
        print(f"| {path.stem} | {' | '.join(digits(fit, certified) for fit in fits)} |")
