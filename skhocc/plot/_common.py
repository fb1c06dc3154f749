"""What the plots share."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skhocc._runs import column_positions
from skhocc._wrappers import unwrapped

FIT, DATA, ACCENT = "#1f6fb2", "#444444", "#d1495b"


def axes(ax: Axes | None, size: tuple[float, float] = (6, 4)) -> Axes:
    return plt.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def plain(text: Any) -> str:
    """The user's text, which matplotlib would typeset as mathematics between dollar signs."""
    return str(text).replace("$", r"\$")


def label_size(count: int) -> float:
    """A font size at which this many labels fit along an axis."""
    return max(4.0, min(10.0, 300 / max(count, 1)))


def fitted(model: Any, *kinds: type) -> Any:
    """The estimator inside `model`, which must be fitted and of one of these kinds."""
    model = unwrapped(model)
    if isinstance(model, Pipeline):
        return fitted(model[-1], *kinds)
    if not isinstance(model, kinds):
        raise TypeError(
            f"This plot takes a {' or a '.join(kind.__name__ for kind in kinds)}; got {type(model).__name__}."
        )
    check_is_fitted(model)
    return model


def with_data(model: Any, X: Any, *kinds: type) -> tuple[Any, Any]:
    """The estimator inside `model`, and `X` as it reaches that estimator."""
    model = unwrapped(model)
    return fitted(model, *kinds), model[:-1].transform(X) if isinstance(model, Pipeline) and len(
        model
    ) > 1 else X


def position(choice: Any, names: Sequence[str], parameter: str = "node") -> int:
    return column_positions([choice], list(names), parameter)[0]
