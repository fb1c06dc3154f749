"""The quick start: ``python -m skhocc [CSV]`` prints the equations recovered from a recording."""

import argparse
import sys
from collections.abc import Sequence

import pandas as pd

from skhocc import HOCCRegressor
from skhocc._warnings import quiet
from skhocc.basis import PolynomialBasis
from skhocc.datasets import make_lorenz

ADVICE = (
    "This command passes --sep, --decimal, --names, --comment and --date-format to pandas. --time and "
    "--series make columns the index, and --columns chooses the nodes."
)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m skhocc", description="Recover equations from a time series."
    )
    parser.add_argument(
        "csv", nargs="?", help="a row for each time, a column for each node (default: simulate Lorenz)"
    )
    parser.add_argument("--time", metavar="COLUMN", help="the column of times (default: one named time)")
    parser.add_argument("--series", metavar="COLUMN", help="the column that names each row's trajectory")
    parser.add_argument(
        "--names", nargs="+", metavar="NAME", help="of the columns, if the file has no header"
    )
    parser.add_argument("--comment", metavar="CHARACTER", help="the mark that starts a comment")
    parser.add_argument(
        "--date-format", default="ISO8601", help="of times that are dates, such as %%d.%%m.%%Y"
    )
    parser.add_argument("--dt", type=float, help="the sampling step")
    parser.add_argument(
        "--columns", nargs="+", metavar="COLUMN", help="the nodes (default: all other columns)"
    )
    parser.add_argument("--order", type=int, default=2, help="of the polynomial (default: 2)")
    parser.add_argument("--sep", default=",", help="the separator (default: comma)")
    parser.add_argument("--decimal", default=".", help="the decimal mark (default: point)")
    options = parser.parse_args(arguments)
    try:
        if options.csv is None:
            print("No file given: simulating the noisy Lorenz system (sigma = 10, rho = 28, beta = 8/3).\n")
        frame = make_lorenz(random_state=0).X if options.csv is None else _frame(options)
        with quiet():  # the summary repeats them
            model = HOCCRegressor(PolynomialBasis(options.order), dt=options.dt, sparse=True).fit(frame)
    except KeyError as error:
        sys.exit(f"error: no such column: {error}")
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}\n\n{ADVICE}")
    print(model.summary(), model.equations(), sep="\n\n")


def _frame(options: argparse.Namespace) -> pd.DataFrame:
    reading = {name: getattr(options, name) for name in ("sep", "decimal", "names", "comment")}
    frame = pd.read_csv(options.csv, skipinitialspace=True, **reading)
    if time := options.time or next((name for name in frame if name.strip().lower() == "time"), None):
        frame = frame.set_index(time)
        if frame.index.dtype.kind not in "fiu":
            frame.index = pd.to_datetime(frame.index, format=options.date_format)
    if options.series:
        frame = frame.set_index(options.series, append=True).swaplevel()
    return frame[options.columns] if options.columns else frame


if __name__ == "__main__":
    main()
