"""Run nutpie on a compiled log density.

`nutpie.compile_pymc_model` would compile a wrapper for several seconds in every process. Our kernels already have
nutpie's calling convention and sit in the disk cache, so we fill in its compiled-model record ourselves.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from steersman.inference.kernels.hierarchy import Recorder, WhiteDensity
from steersman.inference.parallel.progress import progress_bar
from steersman.inference.parallel.threads import POLL, mapper
from steersman.models import checks, limits

# ArviZ's name for each of nutpie's statistics.
_STATISTICS = {
    "diverging": "diverging", "energy": "energy", "lp": "logp", "n_steps": "n_steps", "tree_depth": "depth",
    "step_size": "step_size", "acceptance_rate": "mean_tree_accept", "reached_max_treedepth": "maxdepth_reached",
}  # fmt: skip
_STATISTICS_SIZE = 24  # numbers that nutpie keeps of each draw
TARGET_ACCEPT = 0.8
_WHOLE_DRAWS, _WHOLE_NUMBERS = 250, 4 * 10**6  # kept of one chain, at most


@dataclass(frozen=True)
class ChainSettings:
    """How to run the chains; see `sample`."""

    chains: int = 4
    draws: int = 1000
    tune: int = 200
    target_accept: float | None = None
    cores: int | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        checks.whole(self.chains, "chains", most=limits.CHAINS)
        checks.whole(self.draws, "draws", most=limits.DRAWS)
        checks.whole(self.tune, "tune", most=limits.DRAWS)
        if self.target_accept is not None:
            checks.share(self.target_accept, "target_accept")

    def check_room(self, size: int) -> None:
        """Of draws of this size, with the sampler's statistics."""
        numbers = self.chains * (self.draws * size + (self.tune + self.draws) * _STATISTICS_SIZE)
        limits.check("numbers in the draws (chains × draws × parameters)", numbers, limits.NUMBERS)


@dataclass(frozen=True)
class Chains:
    """Placed draws of shape (chain, draw, size), and statistics of shape (chain, draw).

    Attributes:
        heads: The first part of every draw.
        whole: A few draws in full, of which the last is where the chain stopped.
    """

    heads: np.ndarray
    whole: np.ndarray
    statistics: dict[str, np.ndarray]

    def take(self, chains: Any) -> "Chains":
        return Chains(
            self.heads[chains], self.whole[chains], {name: each[chains] for name, each in self.statistics.items()}
        )

    def followed_by(self, later: "Chains") -> "Chains":
        """Every second draw of these, and then the later ones."""
        statistics = {
            name: np.hstack([each, later.statistics[name]]) for name, each in _thinned(self.statistics, 2).items()
        }
        pairs = (self.heads[:, 1::2], later.heads), (self.whole[:, ::2], later.whole)
        return Chains(*(np.concatenate(pair, axis=1) for pair in pairs), statistics)  # type: ignore[call-arg, arg-type]


def _thinned(statistics: dict[str, np.ndarray], every: int) -> dict[str, np.ndarray]:
    """Of one draw in `every`, which counts the steps of them all, and diverged if any of them did."""
    chains, draws = statistics["diverging"].shape
    blocks = {name: each[:, : draws // every * every].reshape(chains, -1, every) for name, each in statistics.items()}
    last = {name: each[..., -1] for name, each in blocks.items()}
    return last | {"diverging": blocks["diverging"].any(axis=-1), "n_steps": blocks["n_steps"].sum(axis=-1)}


def run_nuts(
    density: WhiteDensity,
    starts: np.ndarray,
    head: int,
    settings: ChainSettings,
    rng: np.random.Generator,
    thinning: int = 1,
    depth: int = 10,
    heats: np.ndarray | float = 0.0,
) -> Chains:
    """A chain from each white start. One draw in `thinning` is kept, and a trajectory doubles at most `depth` times.

    A chain with some heat samples a density that far on the way to a standard normal.
    """
    draws, stop = settings.draws, threading.Event()
    every = -(-draws // int(np.clip(_WHOLE_NUMBERS // density.placed_size, 10, _WHOLE_DRAWS)))
    recorders = [
        Recorder(density, settings.tune, thinning, draws, head, every, heat)
        for heat in np.broadcast_to(heats, len(starts))
    ]
    options = {"draws": draws * thinning, "tune": settings.tune, "maxdepth": depth}
    options["target_accept"] = settings.target_accept or TARGET_ACCEPT  # type: ignore[assignment]
    total = len(starts) * (settings.tune + draws * thinning)
    with (
        progress_bar("sampling", total, settings.progress, " draws") as bar,
        mapper(settings.cores, stop.set) as parallel,
    ):

        def going_on() -> bool:
            bar.update(sum(each.seen for each in recorders) - bar.n)
            return not stop.is_set()

        seeds = rng.integers(1, 2**62, len(starts)).tolist()
        found = list(parallel(lambda *chain: _one_chain(*chain, options, going_on), recorders, starts, seeds))  # type: ignore[call-arg]
    statistics = _thinned({name: np.stack([each[name] for each in found]) for name in _STATISTICS}, thinning)
    return Chains(np.stack([each.kept for each in recorders]), np.stack([each.whole for each in recorders]), statistics)


def _one_chain(
    recorder: Recorder, start: np.ndarray, seed: int, options: dict[str, Any], going_on: Callable[[], bool]
) -> dict[str, np.ndarray]:
    """Each chain has a sampler of its own, so that it can have its own start and its own recorder."""
    import nutpie
    import pyarrow
    from nutpie.compile_pymc import CompiledPyMCModel

    tries = iter(range(10**6))
    compiled = CompiledPyMCModel(
        dims={},
        compiled_logp_func=recorder.functions[0],
        compiled_expand_func=recorder.functions[1],
        # nutpie asks again if a start has no finite density.
        initial_point_func=lambda seed: (
            start * 0.8 ** next(tries) + 1e-3 * np.random.default_rng(seed).normal(size=len(start))
        ),
        shared_data={},
        shared_var_keys={},
        user_data=recorder.data,
        n_expanded=1,
        shape_info=(["unused"], [slice(0, 1)], [(1,)]),
        logp_func=None,
        expand_func=None,
        _n_dim=recorder.size,
        _shapes={"unused": (1,)},
        _coords={},
    )
    sampler = nutpie.sample(
        compiled, chains=1, cores=1, seed=seed, progress_bar=False, return_raw_trace=True, blocking=False, **options
    )
    while going_on():
        with suppress(TimeoutError):
            (batch,) = sampler.wait(timeout=POLL).get_arrow_trace()[1]
            assert recorder.seen == options["tune"] + options["draws"]
            columns = {ours: pyarrow.array(batch.column(theirs)) for ours, theirs in _STATISTICS.items()}
            return {name: column[-options["draws"] :].to_numpy(False) for name, column in columns.items()}
    sampler.cancel()  # It waits for the chain's thread, which writes to the recorder.
    return {}
