import re

import numpy as np
import pandas as pd
import pytest

from skhocc import HOCCRegressor
from skhocc.__main__ import main
from skhocc.basis import PolynomialBasis
from tests.systems import ROTATION, double_well, linear, relative


def test_equations_show_the_terms_and_the_unit():
    frame = linear()
    model = HOCCRegressor(PolynomialBasis(1), fit_intercept=False).fit(frame, frame @ ROTATION.T)
    assert (
        str(model.equations())
        == "du/dt = -0.5 u + 1 v  [per unit of time]\ndv/dt = -2 u - 0.3 v  [per unit of time]"
    )
    assert HOCCRegressor(PolynomialBasis(1)).fit(frame.to_numpy()).equations()[0].endswith("[per sample]")


def test_printed_coefficients_keep_enough_digits_where_terms_cancel():
    X = 50 + 0.02 * double_well(random_state=0).X
    model = HOCCRegressor(PolynomialBasis(3)).fit(X)
    printed = re.findall(r"(-?)\s?(?<![\^\d.])(\d[\d.]*(?:e[-+]\d+)?)", model.equations()[0])
    coef = [float(sign + number) for sign, number in printed]
    assert relative(np.polynomial.polynomial.polyval(X.x, coef), model.predict(X)[:, 0]) < 0.05


def test_names_stay_text_in_html():
    html = (
        HOCCRegressor(PolynomialBasis(1))
        .fit(linear().set_axis(["<b>u", "v"], axis=1).rename_axis("<i>t"))
        .summary()
        ._repr_html_()
    )
    assert "&lt;b&gt;u" in html
    assert "<b>u" not in html
    assert "<i>" not in html


def test_the_quick_start_simulates_lorenz(capsys):
    main([])
    assert re.search(r"dz/dt = -2\.\d+ z \+ [01]\.\d+ x y", capsys.readouterr().out)


def test_the_quick_start_reads_several_series_without_a_header(tmp_path, capsys):
    pd.concat([linear(1500, seed) for seed in range(3)], keys=range(3)).to_csv(
        tmp_path / "bare.csv", header=False
    )
    main([str(tmp_path / "bare.csv"), "--names", "trial", "Time", "u", "v", "--series", "trial"])
    assert "in 3 runs" in capsys.readouterr().out


def test_the_quick_start_reads_a_file(tmp_path, capsys):
    linear(5000).to_csv(tmp_path / "linear.csv", sep=";", decimal=",")
    main([str(tmp_path / "linear.csv"), "--sep", ";", "--decimal", ","])
    assert re.search(r"du/dt = -0\.\d+ u \+ [01]\.\d+ v  \[per unit of time\]", capsys.readouterr().out)
    with pytest.raises(SystemExit, match="error: "):
        main([str(tmp_path / "linear.csv")])


@pytest.mark.parametrize(
    ("saving", "title", "cause", "cure"),
    [
        ({"sep": ";"}, "", "--sep ';'", ["--sep", ";"]),
        ({"sep": "\t"}, "", r"--sep '\\t'", ["--sep", r"\t"]),
        ({}, "Station 4\n\n", "--skiprows", ["--skiprows", "2"]),
        ({}, "Station 4,,\n", "--skiprows", ["--skiprows", "1"]),
        ({}, "Station 4\nHeight 20 m\n", "--skiprows", ["--skiprows", "2"]),
        ({"na_rep": "gone"}, "", "--na-values", ["--na-values", "gone"]),
        ({"float_format": "{:,.1f}".format}, "", "--thousands", ["--thousands", ","]),
    ],
)
def test_the_quick_start_names_the_option_that_a_file_needs(tmp_path, capsys, saving, title, cause, cure):
    X = (1000 * linear(500)).round(1).set_axis(pd.date_range("2001", periods=500, name="date"))
    X.iloc[7, 0], path = np.nan, tmp_path / "saved.csv"
    path.write_text(X.to_csv())
    main([str(path), "--time", "date"])
    expected = capsys.readouterr().out
    path.write_text(title + X.to_csv(**saving))
    with pytest.raises(SystemExit, match=cause):
        main([str(path), "--time", "date"])
    main([str(path), "--time", "date", *cure])
    assert capsys.readouterr().out == expected


def test_the_quick_start_minds_neither_case_nor_closing_separators(tmp_path, capsys):
    (path := tmp_path / "saved.csv").write_text(linear(500).rename_axis("Age").to_csv().replace("\n", ",\n"))
    main([str(path), "--time", "age"])
    assert "[per unit of Age]" in capsys.readouterr().out
