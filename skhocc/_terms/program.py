"""Terms compiled to a list of arithmetic steps that share their partial products."""

import math
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from skhocc._terms.table import Factor, Foreign

Product = tuple[Factor, ...]


class Op(IntEnum):
    """What a step writes to its slot, from the slots a, b, c, d and its number p."""

    CONSTANT = 0  # p
    STATE = 1  # column a of the state
    FOREIGN = 2  # output a of foreign block p
    SCALE = 3  # p a
    MULTIPLY = 4  # a b
    CROSS = 5  # a b + p c d
    ABS = 6  # |a|
    SIN = 7  # sin(p a)
    COS = 8  # cos(p a)
    EXP = 9  # exp(p a)


class Step(NamedTuple):
    depth: int  # steps of equal depth do not depend on each other
    op: Op
    number: float
    slots: tuple[int, ...]  # the result, then the operands


class Program:
    """Computes `products` into the first slots of a buffer; the empty product is 1, and None is 0.

    With `variance`, the variance of Gaussian measurement noise in each column, powers and harmonics are
    replaced by the functions of the noisy value whose mean is the term at the true value: Hermite
    polynomials, and harmonics divided by `exp(-k^2 variance / 2)`.
    """

    def __init__(self, products: Sequence[Product | None], variance: np.ndarray | None = None) -> None:
        compiler = _Compiler(products, variance)
        self.steps = sorted(compiler.steps)
        self.foreign = list(compiler.foreign)
        self.n_outputs, self.n_slots = len(products), compiler.n_slots
        self._batches = list(_batches(self.steps))

    def __call__(self, states: np.ndarray) -> np.ndarray:
        """From `(n_columns, ...)` to `(n_outputs, ...)`."""
        buffer = np.empty((self.n_slots, *states.shape[1:]))
        blocks = [_foreign_values(foreign, states) for foreign in self.foreign]
        for op, number, (result, *operands) in self._batches:
            out = buffer[result]
            if op == Op.CONSTANT:
                out[...] = number
            elif op in (Op.STATE, Op.FOREIGN):
                out[...] = (states if op == Op.STATE else blocks[int(number)])[operands[0]]
            else:
                _apply(op, number, out, *(buffer[operand] for operand in operands))
        return buffer[: self.n_outputs]


_FUNCTIONS = {Op.SIN: np.sin, Op.COS: np.cos, Op.EXP: np.exp}


def _apply(op: Op, number: float, out: np.ndarray, a: np.ndarray, *rest: np.ndarray) -> None:
    if op == Op.MULTIPLY:
        np.multiply(a, rest[0], out=out)
    elif op == Op.CROSS:
        np.multiply(rest[1], rest[2] if number == 1 else number * rest[2], out=out)
        out += a * rest[0]
    elif op == Op.ABS:
        np.abs(a, out=out)
    else:
        np.multiply(a, number, out=out)
        if op != Op.SCALE:
            _FUNCTIONS[op](out, out=out)


def _foreign_values(foreign: Foreign, states: np.ndarray) -> np.ndarray:
    rows = states.reshape(len(states), -1).T
    present = ~np.isnan(rows if foreign.reads is None else rows[:, foreign.reads]).any(axis=1)
    values = np.full((len(foreign.names), len(rows)), np.nan)
    if present.any():
        values[:, present] = foreign.function(rows[present], **foreign.parameters).T
    if not np.isfinite(values[:, present]).all():
        term, row = np.argwhere(~np.isfinite(values) & present)[0]
        raise ValueError(
            f"The term {foreign.names[term]!r} is {values[term, row]} at the state {rows[row]}. "
            "Restrict it with columns=, or set such rows to NaN."
        )
    return values.reshape(-1, *states.shape[1:])


class _Compiler:
    def __init__(self, products: Sequence[Product | None], variance: np.ndarray | None) -> None:
        self.variance = variance
        self.steps: list[Step] = []
        self.foreign: dict[Foreign, int] = {}
        self.n_slots = len(products)
        self.depths: dict[int, int] = {}
        self.done: dict[tuple[Product, bool], int] = {}
        keys = [None if product is None else self.key(product, True) for product in products]
        self.outputs = {key: slot for slot, key in reversed(list(enumerate(keys)))}
        # Single factors first and in order: their slots are then evenly spaced, and steps on them batch well.
        singles = {part for product in products for each in product or () for part in _parts(each)}
        for factor in sorted(singles, key=lambda each: (each.order, each.column, each.kind)):
            self.slot((factor,), True)
        for slot, product in enumerate(products):
            if product is None:
                self.emit(slot, Op.CONSTANT, 0.0)
            elif (source := self.slot(product, True)) != slot:
                self.emit(slot, Op.SCALE, 1.0, source)

    def key(self, product: Product, corrected: bool) -> tuple[Product, bool]:
        """Factors are corrected one by one, which is right only if they read different columns."""
        if self.variance is None or not corrected:
            return product, False
        columns = [column for factor in product for column in factor.reads or ()]
        is_shifted = any(factor.is_correctable for factor in product) and bool(self.variance[columns].any())
        return product, is_shifted and len(set(columns)) == len(columns)

    def slot(self, product: Product, corrected: bool = False) -> int:
        key = self.key(product, corrected)
        if key not in self.done:
            op, number, *operands = self.recipe(*key)
            if key not in self.outputs:
                self.n_slots += 1
            self.done[key] = self.outputs.get(key, self.n_slots - 1)
            self.emit(self.done[key], op, number, *operands)
        return self.done[key]

    def emit(self, slot: int, op: Op, number: float, *operands: int) -> None:
        reads_slots = op not in (Op.CONSTANT, Op.STATE, Op.FOREIGN)
        self.depths[slot] = 1 + max(self.depths[operand] for operand in operands) if reads_slots else 0
        self.steps.append(Step(self.depths[slot], op, number, (slot, *operands)))

    def recipe(self, product: Product, corrected: bool) -> tuple:
        if not product:
            return Op.CONSTANT, 1.0
        if len(product) > 1:
            return Op.MULTIPLY, 0.0, self.slot(product[:-1], corrected), self.slot(product[-1:], corrected)
        (factor,) = product
        if factor.foreign is not None:
            return Op.FOREIGN, self.foreign.setdefault(factor.foreign, len(self.foreign)), factor.column
        if factor.kind in ("sin", "cos"):
            return self.harmonic(factor, corrected)
        if factor.kind == "power":
            return self.power(factor, corrected)
        base = self.slot((Factor("power", factor.column, 1 if factor.kind == "exp" else factor.order),))
        return (Op.EXP, float(factor.order), base) if factor.kind == "exp" else (Op.ABS, 0.0, base)

    def power(self, factor: Factor, corrected: bool) -> tuple:
        def lower(order: int) -> int:
            return self.slot((factor._replace(order=order),) if order else (), corrected)

        if factor.order == 1:
            return Op.STATE, 0.0, factor.column
        if not corrected or self.variance is None:
            return Op.MULTIPLY, 0.0, lower(factor.order - 1), lower(1)
        shift = -(factor.order - 1) * float(self.variance[factor.column])
        return Op.CROSS, shift, lower(factor.order - 1), lower(1), lower(factor.order - 2), lower(0)

    def harmonic(self, factor: Factor, corrected: bool) -> tuple:
        def pair(column: int, order: int) -> tuple[int, int]:
            sine = Factor("sin", column, order, factor.period)
            return self.slot((sine,), corrected), self.slot((sine._replace(kind="cos"),), corrected)

        rate = math.tau / factor.period
        if factor.minus is not None:
            other = factor.minus_order or factor.order
            (sin_a, cos_a), (sin_b, cos_b), sign = (
                pair(factor.column, factor.order),
                pair(factor.minus, abs(other)),
                -math.copysign(1, other),
            )
        elif corrected and self.variance is not None:
            return (
                Op.SCALE,
                math.exp(min((factor.order * rate) ** 2 * self.variance[factor.column] / 2, 30)),
                self.slot((factor,)),
            )
        elif factor.order == 1:
            return (
                Op.SIN if factor.kind == "sin" else Op.COS,
                rate,
                self.slot((Factor("power", factor.column),)),
            )
        else:
            (sin_a, cos_a), (sin_b, cos_b), sign = (
                pair(factor.column, factor.order - 1),
                pair(factor.column, 1),
                1.0,
            )
        if factor.kind == "sin":
            return Op.CROSS, sign, sin_a, cos_b, cos_a, sin_b
        return Op.CROSS, -sign, cos_a, cos_b, sin_a, sin_b


def _parts(factor: Factor) -> list[Factor]:
    if factor.minus is None:
        return [factor]
    angles = (factor.column, factor.order), (factor.minus, abs(factor.minus_order or factor.order))
    return [Factor(kind, column, order, factor.period) for kind in ("sin", "cos") for column, order in angles]


def _batches(steps: list[Step]) -> Iterator[tuple[Op, float, list[slice]]]:
    """Join like steps whose slots are evenly spaced, so that one NumPy call does them all."""
    start = 0
    while start < len(steps):
        first, count, strides = steps[start], 1, [0] * len(steps[start].slots)
        while start + count < len(steps) and steps[start + count][:3] == first[:3]:
            gaps = [
                new - old
                for new, old in zip(steps[start + count].slots, steps[start + count - 1].slots, strict=True)
            ]
            if min(gaps) < 0 or (count > 1 and gaps != strides):
                break
            count, strides = count + 1, gaps
        yield (
            first.op,
            first.number,
            [
                slice(slot, slot + stride * (count - 1) + 1, stride or 1)
                for slot, stride in zip(first.slots, strides, strict=True)
            ],
        )
        start += count
