"""Time, memory and error of one job done in several ways."""

import tracemalloc
from functools import partial
from time import perf_counter

LONG = 30


def seconds(job, budget=2.0, most=25):
    """The shortest of as many runs as fit in the budget, and the last result."""
    times = []
    while len(times) < most and sum(times) < budget:
        start = perf_counter()
        result = job()
        times.append(perf_counter() - start)
    return min(times), result


def megabytes(job, traced):
    """The peak of what Python and NumPy allocate, and the result."""
    if not traced:
        return float("nan"), job()
    tracemalloc.start()
    result = job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6, result


def compare(title, jobs, error):
    """Print each job beside the first. SFI is timed once compiled, and JAX hides its memory."""
    print(f"\n{title}\n{'':<30}{'seconds':>10}{'ratio':>8}{'MB':>9}{'ratio':>8}{'error':>9}{'ratio':>8}")
    first = None
    for name, job in jobs.items():
        time, (memory, result) = seconds(partial(megabytes, job, name != "SFI"), most=1)
        if time < LONG or name == "SFI":  # tracing slows Python, but hardly a long job of BLAS
            time = seconds(job)[0]
        row = time, memory, error(result)
        first = first or row
        ratios = [value / own for value, own in zip(row, first, strict=True)]
        print(
            ""
            f"{name:<30}{time:>10.4f}{ratios[0]:>8.1f}{memory:>9.1f}{ratios[1]:>8.1f}{row[2]:>9.2%}{ratios[2]:>8.1f}",
            flush=True,
        )
