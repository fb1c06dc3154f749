"""The correlations B and C of Eq. 8, summed block by block."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from skhocc._moments.blocks import Blocks
from skhocc._moments.bordered import Bordered
from skhocc._moments.equation import Equation, Sides, residuals
from skhocc._moments.sweep import sweep, visit
from skhocc._moments.whitening import Whitening
from skhocc._runs import Runs, Window
from skhocc._terms import Design

MOST_BLOCK_CELLS = 1 << 24


@dataclass(frozen=True)
class Moments:
    """Sums of correlator times term (`matrix`) and times target (`vector`), with a leading axis of blocks.

    Being sums, the moments of separate stretches merge by `concatenate` and `total`.
    """

    matrix: Bordered
    vector: np.ndarray

    @classmethod
    def concatenate(cls, parts: Sequence["Moments"]) -> "Moments":
        matrices = zip(*(part.matrix for part in parts), strict=True)
        return cls(Bordered(*map(np.concatenate, matrices)), np.concatenate([part.vector for part in parts]))

    def __len__(self) -> int:
        return len(self.vector)

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> "Moments":
        return Moments(self.matrix.map(function), function(self.vector))

    def total(self) -> "Moments":
        """The sum over blocks, without the leading axis."""
        return self.map(lambda part: part.sum(axis=0))

    def changed(self, correlators: Bordered | None, terms: Bordered | None) -> "Moments":
        """The same sums in other working coordinates, given the changes to them."""
        if not self.matrix.shared.shape[-1]:
            correlators, terms = (each and each.unshared() for each in (correlators, terms))
        matrix = self.matrix if terms is None else self.matrix.times(terms)
        if correlators is None:
            return Moments(matrix, self.vector)
        return Moments(matrix.transposed.times(correlators).transposed, correlators.transposed @ self.vector)

    def residuals(self, working_coef: np.ndarray) -> np.ndarray:
        """Each block's sum of correlator times residual."""
        return self.vector - self.matrix @ working_coef[None]


def block_cells(equation: Equation) -> int:
    """How many numbers the moments of one block hold."""
    return sum(math.prod(shape) for shape in _shapes(equation))


def sum_moments(runs: Runs, equation: Equation, blocks: Blocks, apart: bool = False) -> Moments:
    """The moments of each block; or, where those are large and not asked for `apart`, their total as one."""
    apart = apart or len(blocks) * block_cells(equation) <= MOST_BLOCK_CELLS
    sums = [np.zeros((len(blocks) if apart else 1, *shape)) for shape in _shapes(equation)]

    def add(group: slice, window: Window) -> None:
        sides = equation.sides(window) if apart else equation.sides(window).joined()
        products = _own_products(equation, sides) if equation.weights else _products(equation, sides)
        for total, product in zip(sums[2 * bool(equation.weights) :], products, strict=False):
            total[group] += product

    if apart:
        visit(runs, equation, blocks, add)
    else:  # products this large keep the threads of BLAS busy
        for _, window in sweep(runs, equation, blocks):
            add(slice(None), window)

    top, below, corner, own_vector = sums
    n_shared, (n_equations, _, n_own) = below.shape[-1], corner.shape[1:]
    right = top[..., n_shared:-n_equations].reshape(*top.shape[:2], n_equations, n_own).swapaxes(1, 2)
    matrix = Bordered(top[..., :n_shared], right, below.reshape(*corner.shape[:3], n_shared), corner)
    return Moments(matrix, np.concatenate([top[..., -n_equations:].mT, own_vector[..., 0]], axis=-1))


def moment_residuals(runs: Runs, equation: Equation, blocks: Blocks, working_coef: np.ndarray) -> np.ndarray:
    """`Moments.residuals` by a second pass over the rows, which needs no matrix for each block."""
    design = (equation.correlators or equation.terms).design
    sums = np.zeros((len(blocks), *design.index.shape))

    def add(chunk: slice, window: Window) -> None:
        sides = equation.sides(window)
        sums[chunk] += design.correlate(sides.correlators, residuals(equation, sides, working_coef))

    visit(runs, equation, blocks, add)
    return sums


def correlator_gram(runs: Runs, equation: Equation, blocks: Blocks) -> np.ndarray | None:
    """The sums of products of the user's own correlators."""
    if equation.correlators is None:
        return None
    return sum_moments(runs, OnCorrelators(equation), blocks).total().matrix.shared


@dataclass(frozen=True)
class OnCorrelators:
    """Least squares of an equation's targets on its correlators: the reduced form."""

    equation: Equation
    correlators: None = None
    weights: None = None

    @property
    def terms(self) -> Whitening:
        return self.equation.correlators or self.equation.terms

    @property
    def before(self) -> int:
        return self.equation.before

    @property
    def after(self) -> int:
        return self.equation.after

    @property
    def shortest_block(self) -> int:
        return self.equation.shortest_block

    @property
    def designs(self) -> list[Design]:
        return self.equation.designs

    def sides(self, window: Window) -> Sides:
        sides = self.equation.sides(window)
        targets = sides.stacked[self.equation.terms.design.program.n_outputs :]
        return replace(sides, stacked=np.concatenate([sides.correlators, targets]))


def _shapes(equation: Equation) -> list[tuple[int, ...]]:
    (n_shared, n_own), (shared_rows, own_rows) = (
        (0, each.design.index.shape[1]) if equation.weights else (each.design.n_shared, each.design.n_own)
        for each in (equation.terms, equation.correlators or equation.terms)
    )
    n_equations = len(equation.terms.design.index)
    return [
        (shared_rows, n_shared + n_equations * (n_own + 1)),
        (n_equations * own_rows, n_shared),
        (n_equations, own_rows, n_own),
        (n_equations, own_rows, 1),
    ]


def _own_products(equation: Equation, sides: Sides) -> list[np.ndarray]:
    """Each equation's matrix and vector, under its own weights."""
    design, matrices, vectors = equation.terms.design, [], []
    assert sides.weights is not None
    for at, weights in enumerate(sides.weights):
        left = (design.of_equation(at, sides.correlators) * weights).swapaxes(0, 1)
        matrices.append(left @ design.of_equation(at, sides.stacked).transpose(1, 2, 0))
        vectors.append(left @ sides.stacked[design.program.n_outputs + at, ..., None])
    return [np.stack(matrices, axis=1), np.stack(vectors, axis=1)]


def _products(equation: Equation, sides: Sides) -> list[np.ndarray]:
    terms, correlators = equation.terms.design, (equation.correlators or equation.terms).design
    left = sides.correlators if sides.weights is None else sides.correlators * sides.weights
    right = sides.stacked.transpose(1, 2, 0)
    top = left[: correlators.n_shared].swapaxes(0, 1) @ right
    if not correlators.n_own:
        return [top]
    own = np.moveaxis(correlators.split(left)[1], 2, 0)
    return [
        top,
        left[correlators.n_shared :].swapaxes(0, 1) @ right[..., : terms.n_shared],
        own @ np.moveaxis(terms.split(sides.stacked)[1], 2, 0).mT,
        own @ sides.stacked[terms.program.n_outputs :].swapaxes(0, 1)[..., None],
    ]
