"""Time steersman beside its peers: uv run --group peers python benchmarks/peers.py [WORD ...]

Each side of each row runs alone in a fresh process, so that its peak memory is its own. A row is printed only after
both sides have given the same number. Words keep the rows whose names contain any of them.
"""

import argparse
import math
import multiprocessing
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path

from rivals.workloads import Measured, Workload


@dataclass(frozen=True)
class Row:
    name: str
    ours: str
    theirs: tuple[str, ...]  # The fastest of them is shown.
    arguments: Callable[[], tuple]
    agree: Callable[[float, float], bool] = partial(math.isclose, rel_tol=1e-8)


def _pilots_for_sampling() -> tuple:
    from rivals.ours import pilot_frame

    import steersman as sm

    frames = [pilot_frame(seed, 2, 90) for seed in (10, 11)]
    optimum = sm.fit(sm.paper_controller(), sm.read_runs(frames[1])).params
    return frames, {name: values.to_numpy() for name, values in optimum.items()}


def rows() -> Iterator[Row]:
    def row(job: str, work: Workload, *peers: str) -> Row:
        theirs = tuple(f"{peer}_{job}" for peer in peers)
        return Row(f"{job.replace('_', ' ')}: {work}", job, theirs, lambda: (work,))

    paper, long, ragged = Workload(), Workload(runs=1, length=20_000), Workload(runs=1000, length=20, ragged=True)
    sizes = [paper, replace(paper, runs=100), replace(long, length=90_000)]
    yield from (row("gradient", work, "dynamax") for work in sizes)
    yield row("gradient", paper, "scan")
    for shape in (long, ragged):
        for modes, terms, contexts in ((2, 2, 2), (2, 16, 16), (5, 8, 4), (8, 2, 1), (8, 16, 16)):
            yield row("gradient", replace(shape, modes=modes, terms=terms, contexts=contexts), "dynamax")
        yield from (
            row("gradient", replace(shape, family=f), "dynamax") for f in ("StudentT", "Categorical", "Ordinal")
        )
    yield from (row("em_step", replace(work, contexts=1, separation=0.2), "dynamax") for work in sizes[:2])
    for shape in (long, ragged):
        yield row("em_step", replace(shape, family="Categorical", terms=1, contexts=1), "hmmlearn")
    for job in ("smoothing", "viterbi"):
        yield from (row(job, work, "dynamax") for work in sizes)
        yield from (row(job, replace(work, terms=1, contexts=1), "dynamax", "hmmlearn") for work in sizes)
    yield Row(
        "whole fit: a simulated pilot, 1 × 1,800",
        "whole_fit",
        ("statsmodels_fit",),
        lambda: (import_module("rivals.ours").pilot_frame(10, 1, 180),),
        lambda ours, theirs: ours > theirs - 1e-3,
    )
    yield Row(
        "effective draw: a simulated pilot, 2 × 900",
        "effective_draw",
        ("numpyro_effective_draw",),
        _pilots_for_sampling,
        partial(math.isclose, rel_tol=0.02),  # The posterior mean of one noise, under slightly different priors.
    )


def _measure(module: str, name: str, arguments: tuple) -> tuple[Measured, float]:
    measured = getattr(import_module(f"rivals.{module}"), name)(*arguments)
    peak = re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]
    return measured, int(peak) / 1024


def _alone(module: str, name: str, arguments: tuple) -> tuple[Measured, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure, module, name, arguments).result()


def _time(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    words = parser.parse_args().words or [""]
    print("| job | peer | ours | theirs | ratio | peak MB, ours / theirs |\n|---|---|---|---|---|---|")
    for row in (row for row in rows() if any(word in row.name for word in words)):
        arguments = row.arguments()
        ours, our_peak = _alone("ours", row.ours, arguments)
        results = {name.split("_")[0]: _alone("theirs", name, arguments) for name in row.theirs}
        for peer, (theirs, _) in results.items():
            if not row.agree(ours.check, theirs.check):
                raise SystemExit(f"{row.name}: we got {ours.check}, but {peer} got {theirs.check}")
        peer, (theirs, their_peak) = min(results.items(), key=lambda item: item[1][0].seconds)
        times = f"{_time(ours.seconds)} | {_time(theirs.seconds)} | {theirs.seconds / ours.seconds:.1f}×"
        print(f"| {row.name} | {peer} | {times} | {our_peak:.0f} / {their_peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
