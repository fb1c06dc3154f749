"""From the Pipeline form to the nested form."""

from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline


def nest(pipeline: Pipeline) -> Any:
    """Move a Pipeline's transformers into its last step, as that step's ``basis``.

    The nested form streams its terms, needs no ``y``, and knows which node each term belongs to, which
    ``edges()``, ``fixed_points()`` and per-node bases need.

    Parameters
    ----------
    pipeline : Pipeline
        One or more transformers, then an estimator with no basis of its own.

    Returns
    -------
    estimator
        A new, unfitted copy of the last step.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from skhocc import HOCCRegressor, nest
    >>> from skhocc.basis import PolynomialBasis
    >>> nest(make_pipeline(PolynomialBasis(order=3), HOCCRegressor(lag=2)))
    HOCCRegressor(basis=PolynomialBasis(order=3), lag=2)
    """
    if not isinstance(pipeline, Pipeline):
        raise TypeError(
            f"nest takes a Pipeline; got {type(pipeline).__name__}. From a search, pass best_estimator_."
        )
    *steps, (_, last) = clone(pipeline).steps
    steps = [(name, step) for name, step in steps if step not in (None, "passthrough")]
    if not steps or getattr(last, "basis", "missing") is not None:
        raise ValueError(
            "nest needs a Pipeline of transformers that ends in a skhocc estimator with basis=None."
        )
    if getattr(last, "correlators", None) is not None:
        # In the Pipeline the correlators were functions of the terms.
        last.set_params(correlators=clone(Pipeline([*steps, ("own correlators", last.correlators)])))
    return last.set_params(basis=steps[0][1] if len(steps) == 1 else Pipeline(steps))
