"""The quick start: ``python -m skhocc [CSV]`` prints the equations recovered from a recording."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any

import pandas as pd

from skhocc import HOCCRegressor
from skhocc._runs.table import listing
from skhocc._warnings import quiet
from skhocc.basis import PolynomialBasis
from skhocc.datasets import make_lorenz

READING: dict[str, dict[str, Any]] = {
    "sep": {"default": ",", "type": lambda text: text.replace(r"\t", "\t"), "help": r"such as ';' or '\t'"},
    "decimal": {"default": ".", "help": "the decimal mark (default: point)"},
    "thousands": {"help": "the mark between thousands"},
    "na_values": {"nargs": "+", "metavar": "VALUE", "help": "further codes for missing data"},
    "skiprows": {"type": int, "metavar": "N", "help": "the lines above the header"},
    "skipfooter": {"type": int, "default": 0, "metavar": "N", "help": "the lines below the data"},
    "comment": {"metavar": "CHARACTER", "help": "the mark that starts a comment"},
    "names": {"nargs": "+", "metavar": "NAME", "help": "of the columns, if the file has no header"},
    "encoding": {"help": "such as cp1252 or utf-16 (default: utf-8)"},
}
FLAGS = {name: f"--{name.replace('_', '-')}" for name in READING}
ADVICE = (
    f"This command passes {', '.join(FLAGS.values())} to pandas.read_csv. --time and --series make columns "
    "the index, --date-format reads the times, and --columns chooses the nodes."
)


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    try:
        if options.csv is None:
            print("No file given: simulating the noisy Lorenz system (sigma = 10, rho = 28, beta = 8/3).\n")
        frame = make_lorenz(random_state=0).X if options.csv is None else _frame(options)
        with quiet():  # the summary repeats them
            model = HOCCRegressor(PolynomialBasis(options.order), dt=options.dt, sparse=True).fit(frame)
    except pd.errors.ParserError as error:
        sys.exit(
            f"error: {str(error).strip()}\nThe lines do not all have the same columns. If a title precedes "
            f"the header, give --skiprows; if the separator is not {options.sep!r}, give --sep.\n\n{ADVICE}"
        )
    except UnicodeError as error:
        sys.exit(f"error: the file is not {options.encoding or 'UTF-8'} text ({error}). Give its --encoding.")
    except (OSError, ValueError, LookupError) as error:
        sys.exit(f"error: {error}\n\n{ADVICE}")
    print(model.summary(), model.equations(), sep="\n\n")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m skhocc", description="Recover equations from a time series."
    )
    parser.add_argument(
        "csv", nargs="?", help="a row for each time, a column for each node (default: simulate Lorenz)"
    )
    parser.add_argument("--time", metavar="COLUMN", help="the column of times (default: one named time)")
    parser.add_argument("--series", metavar="COLUMN", help="the column that names each row's trajectory")
    parser.add_argument(
        "--date-format", default="ISO8601", help="of times that are dates, such as %%d.%%m.%%Y"
    )
    parser.add_argument("--dt", type=float, help="the sampling step")
    parser.add_argument(
        "--columns", nargs="+", metavar="COLUMN", help="the nodes (default: all other columns)"
    )
    parser.add_argument("--order", type=int, default=2, help="of the polynomial (default: 2)")
    reading = parser.add_argument_group("options of pandas.read_csv")
    for name, settings in READING.items():
        reading.add_argument(FLAGS[name], **settings)
    return parser


def _frame(options: argparse.Namespace) -> pd.DataFrame:
    reading = {name: getattr(options, name) for name in READING}
    engine = "python" if options.skipfooter else None
    frame = pd.read_csv(options.csv, skipinitialspace=True, engine=engine, **reading).rename(
        columns=str.strip
    )
    spellings = {name.lower(): name for name in frame} | {name: name for name in frame}
    time, series, *columns = (
        name and spellings.get(name, spellings.get(name.lower(), name))
        for name in (options.time or spellings.get("time"), options.series, *(options.columns or ()))
    )
    _check_columns(frame, [name for name in (time, series, *columns) if name])
    if frame.columns[-1].startswith("Unnamed: ") and frame.iloc[:, -1].isna().all():
        frame = frame.iloc[:, :-1]  # each line ends in a separator
    if time:
        frame = frame.set_index(time)
        if frame.index.dtype.kind not in "fiu":
            frame.index = _dates(frame.index, options.date_format)
    if series:
        frame = frame.set_index(series, append=True).swaplevel()
    return frame[columns] if columns else frame


def _check_columns(frame: pd.DataFrame, wanted: list[str]) -> None:
    header, missing = list(frame.columns), [name for name in wanted if name not in frame]
    for separator in ";\t|":
        if separator in header[0]:
            raise ValueError(
                f"The header was not split at its separator: {header[0]!r}. Give --sep {separator!r}, and "
                "--decimal ',' if the file has decimal commas."
            )
    # pandas takes columns that the first line has no names for as the index.
    if frame.index.nlevels > 1 or (missing and not isinstance(frame.index, pd.RangeIndex)):
        raise ValueError(
            f"The first line, {listing(header)}, has fewer columns than the next. If it is a title, give "
            "--skiprows with the number of lines above the header."
        )
    if missing:
        raise ValueError(
            f"The file has no column {listing(missing)}. Its first line names {listing(header)}; if that is "
            "a title, give --skiprows, and if it is data, --names."
        )


def _dates(stamps: pd.Index, date_format: str) -> pd.Index:
    dates = pd.to_datetime(stamps, format=date_format, errors="coerce")
    if (unread := stamps[dates.isna() & stamps.notna()]).size:
        raise ValueError(
            f"Column {stamps.name!r} holds {unread[0]!r}, which is neither a number nor a date in the format "
            f"{date_format}. Give --date-format or --decimal; or --skipfooter, if it is a closing note."
        )
    return dates


if __name__ == "__main__":
    main()
