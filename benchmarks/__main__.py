"""Print the figures of docs/figures.md, as Markdown tables."""

import argparse
from pathlib import Path

PARTS = ("races", "memory", "functions")

parser = argparse.ArgumentParser("python benchmarks", description=__doc__)
parser.add_argument("--nist", type=Path, help="count digits on the .dat files in this folder")
parser.add_argument("--only", choices=[*PARTS, "digits"], help="print one table")
options = parser.parse_args()
if options.only == "digits" and not options.nist:
    parser.error("--only digits needs --nist")

if options.nist and options.only in (None, "digits"):
    import accuracy

    accuracy.print_digits(options.nist)
for part in PARTS:
    if options.only in (None, part):
        import speed

        print()
        getattr(speed, f"print_{part}")()
