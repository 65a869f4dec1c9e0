"""Print the measurements behind docs/figures.md, as Markdown tables."""

import argparse
import importlib
from pathlib import Path

# Each part, and the module whose function print_<part> prints it.
PARTS = {
    "races": "speed",
    "memory": "speed",
    "functions": "speed",
    "fitting": "fitting",
    "mixed": "fitting",
    "risk": "risk_sets",
    "effects": "risk_sets",
    "report": "fitting",
    "averages": "fitting",
    "convergence": "convergence",
    "arima": "arima",
    "lags": "arima",
    "coverage": "intervals",
    "levels": "intervals",
    "awkward": "intervals",
}

parser = argparse.ArgumentParser("python benchmarks", description=__doc__)
parser.add_argument("--nist", type=Path, help="count digits on the .dat files in this folder")
parser.add_argument("--only", choices=[*PARTS, "digits"], help="print one table")
options = parser.parse_args()
if options.only == "digits" and not options.nist:
    parser.error("--only digits needs --nist")

if options.nist and options.only in (None, "digits"):
    import accuracy

    accuracy.print_digits(options.nist)
for part, module in PARTS.items():
    if options.only in (None, part):
        print()
        getattr(importlib.import_module(module), f"print_{part}")()
