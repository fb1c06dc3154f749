"""Progress bars for passes over a recording."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

_Item = TypeVar("_Item")
_STAGE: ContextVar[tuple[str, float] | None] = ContextVar("stage", default=None)
_TICK: ContextVar[Callable[[], object]] = ContextVar("tick", default=lambda: None)


@contextmanager
def stage(verbose: bool, name: str, delay: float = 0.0) -> Iterator[None]:
    """Within it, if `verbose`, each pass that lasts longer than `delay` seconds shows a bar."""
    token = _STAGE.set((name, delay) if verbose else None)
    try:
        yield
    finally:
        _STAGE.reset(token)


@contextmanager
def counted(verbose: bool, name: str) -> Iterator[None]:
    """Within it, if `verbose`, a bar counts each `tick`."""
    if not verbose:
        yield
        return
    from tqdm.auto import tqdm

    with tqdm(desc=name, leave=False, unit=" passes") as bar:
        token = _TICK.set(bar.update)
        try:
            yield
        finally:
            _TICK.reset(token)


def tick() -> None:
    _TICK.get()()


def tracked(items: Iterable[_Item], total: int) -> Iterable[_Item]:
    if (current := _STAGE.get()) is None:
        return items
    from tqdm.auto import tqdm

    return tqdm(items, current[0], total, leave=False, unit="chunk", delay=current[1])
