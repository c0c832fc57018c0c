"""Run nutpie on a compiled log density.

`nutpie.compile_pymc_model` would compile a wrapper for several seconds in every process. Our kernels already have
nutpie's calling convention and sit in the disk cache, so we fill in its compiled-model record ourselves.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from steersman.inference.kernels.whitened import Sampled
from steersman.inference.parallel.progress import progress_bar
from steersman.inference.parallel.threads import POLL, check_stop, core_count
from steersman.models import checks, limits

# ArviZ's name for each of nutpie's statistics.
_STATISTICS = {
    "diverging": "diverging", "energy": "energy", "lp": "logp", "n_steps": "n_steps", "tree_depth": "depth",
    "step_size": "step_size", "acceptance_rate": "mean_tree_accept", "reached_max_treedepth": "maxdepth_reached",
}  # fmt: skip
_STATISTICS_SIZE = 24  # numbers that nutpie keeps of each draw
TARGET_ACCEPT = 0.8
_JITTER = 0.7  # standard deviations around the start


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

    def numbers(self, size: int, thinning: int = 1) -> int:
        """How many the sampler holds, with its statistics, for a position of this size."""
        return self.chains * (self.tune + self.draws * thinning) * (size + _STATISTICS_SIZE)

    def check_room(self, size: int) -> None:
        limits.check("numbers in the draws (chains × draws × parameters)", self.numbers(size), limits.NUMBERS)


@dataclass(frozen=True)
class Chains:
    """Draws of shape (chain, draw, size), and statistics of shape (chain, draw)."""

    draws: np.ndarray
    statistics: dict[str, np.ndarray]

    def thinned(self, every: int) -> "Chains":
        """One draw in `every`, which counts the steps of them all, and diverged if any of them did."""
        statistics = {name: values[:, ::every] for name, values in self.statistics.items()}
        statistics["diverging"] = self.statistics["diverging"].reshape(len(self.draws), -1, every).any(axis=-1)
        statistics["n_steps"] = self.statistics["n_steps"].reshape(len(self.draws), -1, every).sum(axis=-1)
        return Chains(self.draws[:, ::every], statistics)


def run_nuts(target: Sampled, settings: ChainSettings, thinning: int, rng: np.random.Generator) -> Chains:
    """Sample a density whose bulk is near a standard normal, and keep one draw in `thinning`."""
    import nutpie
    from nutpie.compile_pymc import CompiledPyMCModel

    chains, draws, tune, size = settings.chains, settings.draws * thinning, settings.tune, target.size
    density, keep_position = target.compiled
    compiled = CompiledPyMCModel(
        dims={},
        compiled_logp_func=density,
        compiled_expand_func=keep_position,
        initial_point_func=lambda seed: _JITTER * np.random.default_rng(seed).standard_normal(size),
        shared_data={},
        shared_var_keys={},
        user_data=target.data,
        n_expanded=size,
        shape_info=(["position"], [slice(0, size)], [(size,)]),
        logp_func=None,
        expand_func=None,
        _n_dim=size,
        _shapes={"position": (size,)},
        _coords={},
    )
    with progress_bar("sampling", chains * (tune + draws), settings.progress, " draws") as bar:
        sampler = nutpie.sample(
            compiled,
            draws=draws,
            tune=tune,
            chains=chains,
            cores=min(core_count(settings.cores), chains),
            seed=int(rng.integers(1, 2**62)),
            target_accept=settings.target_accept or TARGET_ACCEPT,
            progress_bar=False,
            progress_callback=None
            if bar.disable
            else lambda all_: bar.update(sum(c.finished_draws for c in all_) - bar.n),
            return_raw_trace=True,
            blocking=False,
        )
        try:
            positions, statistics = _finished(sampler).get_arrow_trace()
        except BaseException:  # nutpie's own blocking call would pass off an interrupted run as finished.
            sampler.cancel()
            raise

    def kept(batches: Any, name: str) -> np.ndarray:
        import pyarrow

        columns = [pyarrow.array(batch.column(name))[-draws:] for batch in batches]
        return np.stack([(each.flatten() if name == "position" else each).to_numpy(False) for each in columns])

    named = {ours: kept(statistics, theirs) for ours, theirs in _STATISTICS.items()}
    return Chains(kept(positions, "position").reshape(chains, draws, size), named).thinned(thinning)


def _finished(sampler: Any) -> Any:
    while True:
        check_stop()
        with suppress(TimeoutError):
            return sampler.wait(timeout=POLL)
