"""The search for the best optimum: many fresh starts, then variations on the best found until they stop helping."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from steersman.inference.em.spikes import collapsed
from steersman.inference.em.starts import Starts
from steersman.inference.kernels import climbing
from steersman.inference.parallel.progress import progress_bar
from steersman.inference.parallel.threads import mapper
from steersman.inference.parameters.labels import Labels, is_ranked, rank_keys
from steersman.inference.problem import Problem

_SAME = 0.05  # nats between optima that count as one
_ROUGH, _FINE = 1e-3, 1e-9  # nats still on offer when a climb stops
_EM_STEPS = 40  # at most, before quasi-Newton steps take over
_TRIAL_STEPS = 12  # Every start gets these; the most promising third go on.
_ROUND = 24
_PATIENCE = 8  # rounds of variations that find nothing better, at most
_RUGGED = 30.0  # nats
_MOST_ROUNDS = 16
RIVALRY = 3.0  # nats within which another optimum deserves attention


@dataclass(frozen=True, eq=False)
class Climb:
    """Where one start has got to."""

    point: np.ndarray
    trace: np.ndarray  # the log posterior after each step
    status: int = climbing.CAPPED
    found: int = 1  # how many starts ended here

    @property
    def value(self) -> float:
        return float(self.trace[-1]) if self.status != climbing.FAILED else -np.inf


class Climber:
    """Climbs a problem from starts, in the calling thread or in several."""

    def __init__(self, problem: Problem, iterations: int = 2000, em_only: bool = False) -> None:
        self.problem, self.iterations, self.em_only = problem, iterations, em_only
        self.stop = np.zeros(1, dtype=np.int64)  # Any other value ends every climb at its next step.

    def climb(self, start: Climb | np.ndarray, tolerance: float = _FINE, steps: int | None = None) -> Climb:
        """Go on from a point or an earlier climb, for `steps` or all that are left."""
        before = start if isinstance(start, Climb) else Climb(start, np.zeros(1))
        left = self.iterations + 1 - len(before.trace)
        steps = left if steps is None else min(left, steps)
        em_steps = steps + 1 if self.em_only else max(_EM_STEPS + 1 - len(before.trace), 0)
        point, trace, status = self.problem.ascent.climb(before.point, steps, em_steps, tolerance, self.stop)
        return Climb(point, np.concatenate([before.trace[:-1], trace]), status, before.found)

    def settle(self, start: Climb | np.ndarray, tolerance: float = _FINE) -> Climb:
        """Climb to an optimum. One that is a spike has failed."""
        climb = self.climb(start, tolerance)
        spike = climb.value > -np.inf and collapsed(self.problem, climb.point)
        return replace(climb, status=climbing.FAILED) if spike else climb

    def finish(self, rough: Sequence[Climb], *, afresh: bool, cores: int | None) -> list[Climb]:
        """Converge fully. `afresh` forgets the traces, for climbs made on other data."""
        with mapper(cores, lambda: self.stop.fill(1)) as parallel:
            climbs = list(
                parallel(self.settle, [replace(each, trace=np.zeros(1)) if afresh else each for each in rough])
            )
        self.stop.fill(0)
        return climbs


def distinct(climbs: Sequence[Climb]) -> list[Climb]:
    """The climbs that did not fail, best first, with those at the same height merged."""
    merged: list[Climb] = []
    for climb in sorted(climbs, key=lambda climb: -climb.value):
        if merged and merged[-1].value - climb.value < _SAME:
            merged[-1] = replace(merged[-1], found=merged[-1].found + climb.found)
        elif climb.value > -np.inf:
            merged.append(climb)
    return merged


def in_rank(optima: list[Climb], climber: Climber, labels: Labels) -> list[Climb]:
    """The optima whose modes obey the model's `ranked_by`, if any do.

    A prior that treats the modes differently may favour the reverse order, and then they cannot simply be renamed.
    """
    layout = labels.layout
    if not layout.model.ranked_by or layout.model.known or len(labels.groups) == 1:
        return optima

    def turned(climb: Climb) -> Climb:
        if is_ranked(layout, climb.point):
            return climb
        return climber.climb(labels.permute(climb.point, np.argsort(rank_keys(layout, climb.point))), _ROUGH)

    return distinct([each for each in map(turned, optima) if is_ranked(layout, each.point)]) or optima


def search(
    climber: Climber,
    rng: np.random.Generator,
    *,
    starts: int | None,
    cores: int | None,
    progress: bool | None,
) -> list[Climb]:
    """The optima found, best first and roughly converged. The result does not depend on the number of cores."""
    problem, draw = climber.problem, Starts(climber.problem.layout, rng)

    def finish(start: Climb | np.ndarray) -> Climb:
        return climber.settle(start, _ROUGH)

    with (
        mapper(cores, lambda: climber.stop.fill(1)) as parallel,
        progress_bar("searching", None, progress, " starts") as bar,
    ):

        def race(points: list[np.ndarray]) -> list[Climb]:
            tried = sorted(
                parallel(lambda point: climber.climb(point, _ROUGH, _TRIAL_STEPS), points), key=lambda c: -c.value
            )
            leaders, rest = tried[: len(tried) // 3], tried[len(tried) // 3 :]
            # Where the best optimum is easy to find, it fills the leading places and would hide its rivals.
            arrived = distinct([each for each in rest if each.status == climbing.CONVERGED])
            leaders += [each for each in arrived if _SAME < leaders[-1].value - each.value < RIVALRY]
            finished = list(parallel(finish, leaders))
            if not distinct(finished):
                finished = list(parallel(finish, tried))
            bar.update(len(points))
            return finished

        if starts is not None or problem.layout.modes == 1:
            optima = distinct(list(parallel(finish, [draw.fresh() for _ in range(starts or 2)])))
        else:
            optima = _evolve(race, draw, rng)
    climber.stop.fill(0)
    return optima


def _evolve(race: Callable[[list[np.ndarray]], list[Climb]], draw: Starts, rng: np.random.Generator) -> list[Climb]:
    optima, idle = distinct(race([draw.fresh() for _ in range(2 * _ROUND)])), 0
    for _ in range(_MOST_ROUNDS if optima else 0):
        best = optima[0].value
        parents = np.minimum(rng.geometric(0.35, _ROUND) - 1, len(optima) - 1)
        others = rng.integers(len(optima), size=_ROUND)
        optima = distinct(
            optima + race([draw.varied(optima[a].point, optima[b].point) for a, b in zip(parents, others, strict=True)])
        )
        idle = idle + 1 if optima[0].value < best + _SAME else 0
        # Variations often fall back to their parent, so how often the best was found proves little. What shows a rugged
        # surface, and earns it patience, is the number of other optima of nearly its height.
        if idle >= min(sum(each.value > best - _RUGGED for each in optima), _PATIENCE):
            break
    return optima
