"""Run the benchmarks: `python -m tests.benchmarks [SUITE ...]`. A peer that is not installed is skipped."""

import argparse
import warnings
from importlib import import_module

SUITES = (
    "drift",
    "networks",
    "scale",
    "interfaces",
    "accuracy",
    "short",
    "inertia",
    "dirty",
    "links",
    "noise",
    "simulation",
    "phase",
    "regimes",
    "changepoint",
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)} (default: all)")
chosen = parser.parse_args().suites or SUITES
if unknown := set(chosen) - set(SUITES):
    parser.error(f"no such suite: {', '.join(sorted(unknown))}")
warnings.simplefilter("ignore", UserWarning)
for suite in chosen:
    print(f"\n===== {suite} =====", flush=True)
    import_module(f"tests.benchmarks.{suite}").main()
