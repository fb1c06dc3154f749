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
