"""One linear model on the parameters: a run's are the population's, plus effects, its operator's deviation and its own.

The *top* has a *slot* of coordinates for the population's values and one for each effect. Below it are one or two
*tiers* of nodes. An operator has a slot for their own values, and one for their response to each effect that varies
within people. A unit has one slot, and a likelihood.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from steersman.inference.hierarchy.levels import Levels, chosen
from steersman.inference.hierarchy.units import Units, divided, has_several_runs
from steersman.inference.hierarchy.variation import OPERATORS, RESPONSES, RUNS, Spreads, Variation
from steersman.inference.kernels.density import Density
from steersman.inference.kernels.transform import SparseMap
from steersman.inference.parameters.labels import Labels
from steersman.inference.parameters.named import Parameters
from steersman.inference.parameters.prior import NormalTerm, Prior
from steersman.inference.problem import Problem

_MOST_NUMBERS = 2 * 10**8  # in one matrix for each node; several such stacks are held at once


@dataclass(frozen=True, eq=False)
class Tier:
    """A node's position is `weights @ parent's + directions @ deviation`, and its deviation has the tier's spreads.

    Attributes:
        slots: How each slot varies.
        parent: Each node's, in the tier above.
        weights: As (node, slot, parent's slot).
    """

    slots: tuple[Spreads, ...]
    parent: np.ndarray
    weights: np.ndarray

    @cached_property
    def directions(self) -> np.ndarray:
        return block_diagonal([each.directions for each in self.slots])

    def centres(self, above: np.ndarray) -> np.ndarray:
        """From the (..., node, slot, coordinate) positions of the tier above."""
        return self.weights @ above[..., self.parent, :, :]


class State(NamedTuple):
    """Values for all of a hierarchy, each array with any leading axes. The last tiers may be left out.

    Attributes:
        top: As (..., slot, coordinate).
        positions: Of each tier, as (..., node, slot, coordinate).
        deviations: Of each tier, as (..., node, direction).
    """

    top: np.ndarray
    log_spreads: np.ndarray
    positions: tuple[np.ndarray, ...]
    deviations: tuple[np.ndarray, ...] = ()

    @property
    def arrays(self) -> list[np.ndarray]:
        return [self.top, self.log_spreads, *self.positions, *self.deviations]

    def apply(self, function: Callable[..., np.ndarray]) -> "State":
        """With a function of the leading axes applied to every array."""
        arrays = (tuple(map(function, each)) for each in (self.positions, self.deviations))
        return State(function(self.top), function(self.log_spreads), *arrays)


class Hierarchy:
    """A problem, divided into units and given levels.

    Attributes:
        problems: Each unit's.
        moved: Which coordinates of each of the top's slots are free.
        people: Whether the first tier is of operators.
    """

    def __init__(self, problem: Problem, levels: Levels) -> None:
        self.problem, self.levels, layout = problem, levels, problem.layout
        self.variation, self.labels, self.parameters = Variation(layout), Labels(layout), Parameters(layout)
        self.units, samples, choices = divided(problem.design, levels)
        self.moved = np.array([chosen(self.parameters, choice) for choice in (True, *choices)])
        self.people = bool(levels.operators_vary) and len(self.units.operators) > 1
        if levels.operators_vary and not self.people and not choices:
            raise ValueError(
                f"partial pooling needs at least two operators, but only {self.units.operators[0]!r} has samples"
            )
        self.tiers = self._tiers(self.units)
        if sum(len(tier.parent) * max(tier.directions.shape) ** 2 for tier in self.tiers) > _MOST_NUMBERS:
            raise ValueError(
                f"{len(samples):,} runs or operators times {layout.free:,} parameters squared is above the limit of "
                f"{_MOST_NUMBERS:,}; use fewer, or set runs_vary=False"
            )
        self.problems = (
            [problem] if len(samples) == 1 else [Problem(layout, problem.design.take(own)) for own in samples]
        )

    def under(self, problem: Problem) -> "Hierarchy":
        """The same, for its own problem with another prior."""
        other = copy.copy(self)
        other.problem = problem
        vars(other).pop("prior", None)
        return other

    @property
    def kept_size(self) -> int:
        """How many numbers are kept of every draw: the top, its spreads, and the operators."""
        people = self.tiers[0].weights.shape[0] * self.tiers[0].weights.shape[1] * self.people
        return self.prior.size + people * self.problem.layout.free

    def _tiers(self, units: Units) -> list[Tier]:
        values, within, variation = units.values, units.effects.within, self.variation
        by_run = chosen(self.parameters, self.levels.runs_vary) & has_several_runs(self.problem.design)
        if self.levels.runs_vary is True:  # A run has one first sample, which can show nothing of its own start.
            index = self.problem.layout.index[self.problem.layout.blocks[0].natural]
            by_run[index[index >= 0]] = False
        runs, ones = (variation.spreads(RUNS, by_run),), np.ones((len(values), 1))
        if not self.people:
            return [Tier(runs, np.zeros(len(values), dtype=int), np.hstack([ones, values])[:, None])]
        by_operator, first = chosen(self.parameters, self.levels.operators_vary), np.unique(units.operator_of, True)[1]
        slots = [variation.spreads(RESPONSES, by_operator & moved) for moved in self.moved[1:][within]]
        weights = np.tile(np.eye(len(self.moved))[np.r_[True, within]], (len(first), 1, 1))
        weights[:, 0, 1:] = values[first] * ~within
        return [
            Tier((variation.spreads(OPERATORS, by_operator), *slots), np.zeros(len(first), dtype=int), weights),
            Tier(runs, units.operator_of, np.hstack([ones, values[:, within]])[:, None]),
        ]

    @cached_property
    def spread_places(self) -> list[slice]:
        """Of each tier, among the log spreads."""
        ends = np.cumsum([0, *(tier.directions.shape[1] for tier in self.tiers)]).tolist()
        return [slice(*pair) for pair in zip(ends, ends[1:], strict=False)]

    @cached_property
    def spreads(self) -> NormalTerm:
        """The prior on the log spreads, less the part that follows the population's values."""
        slots = [slot for tier in self.tiers for slot in tier.slots]
        mean = np.concatenate([slot.mean for slot in slots])
        precision = block_diagonal([np.linalg.inv(slot.covariance) for slot in slots])
        return NormalTerm("spreads", self.moved.size + np.arange(len(mean)), mean, precision)

    @cached_property
    def prior(self) -> Prior:
        """Over `to_prior` of the top: the population's point, the effects' coordinates, then the log spreads."""
        free, terms = self.problem.layout.free, list(self.problem.prior.terms)
        for slot, (label, moved) in enumerate(zip(self.units.effects.labels, self.moved[1:], strict=True), 1):
            index, precision = slot * free + np.flatnonzero(moved), self.variation.effect_precision(moved)
            terms.append(NormalTerm(f"effect of {label}", index, np.zeros(len(index)), precision))
        return Prior(self.moved.size + len(self.spreads.mean), (*terms, self.spreads))

    @cached_property
    def to_prior(self) -> np.ndarray:
        free = len(self.variation.basis)
        matrix = block_diagonal([self.variation.basis, np.eye(self.prior.size - free)])
        matrix[self.moved.size :, :free] = -np.vstack([slot.following for tier in self.tiers for slot in tier.slots])
        return matrix

    def usual_spreads(self, top: np.ndarray) -> np.ndarray:
        """The prior's mean of the log spreads, given the top's (slot, coordinate) values."""
        return self.spreads.mean - self.to_prior[self.moved.size :, : self.moved.size] @ top.ravel()

    @cached_property
    def transform(self) -> SparseMap:
        """From a unit's coordinates to its natural parameters."""
        return self.problem.layout.transform.through(self.variation.basis)

    @cached_property
    def likelihoods(self) -> list[Density]:
        """Each unit's log-likelihood, of its coordinates."""
        return [Density(problem.likelihood, self.transform, None) for problem in self.problems]

    def state(self, top: np.ndarray, log_spreads: np.ndarray, deviations: list[np.ndarray]) -> State:
        """With the positions that follow from these."""
        above, positions = top[..., None, :, :], []
        for tier, own in zip(self.tiers, deviations, strict=True):
            centres = tier.centres(above)
            positions.append(above := centres + (own @ tier.directions.T).reshape(centres.shape))
        return State(top, log_spreads, tuple(positions), tuple(deviations))

    def draw(self, rng: np.random.Generator) -> State:
        """From the prior."""
        values = np.zeros(self.prior.size)
        for term in self.prior.terms:
            values[term.index] = term.draw(rng)
        top, log_spreads = np.split(np.linalg.solve(self.to_prior, values), [self.moved.size])
        spreads = [np.exp(log_spreads[place]) for place in self.spread_places]
        deviations = [rng.normal(0, own, (len(t.parent), len(own))) for t, own in zip(self.tiers, spreads, strict=True)]
        return self.state(top.reshape(self.moved.shape), log_spreads, deviations)

    def renumbered(self, state: State, order: np.ndarray) -> State:
        """With old mode `order[k]` as mode k."""
        basis = self.variation.basis
        offset, *images = self.variation.coordinates(self.labels.permute(np.vstack([0 * basis[0], basis.T]), order))
        matrix = np.array(images) - offset

        def moved(slots: np.ndarray) -> np.ndarray:
            return slots @ matrix + np.outer(np.arange(slots.shape[-2]) == 0, offset)

        # Each direction turns into another, perhaps reversed.
        turns = []
        for tier in self.tiers:
            units = [slot.directions / np.linalg.norm(slot.directions, axis=0) for slot in tier.slots]
            cosines = block_diagonal([each.T @ matrix @ each for each in units])
            turns.append(np.sign(cosines) * (np.abs(cosines) > 1 - 1e-6))
        deviations = tuple(own @ turn for own, turn in zip(state.deviations, turns, strict=False))
        log_spreads = state.log_spreads @ np.abs(block_diagonal(turns))
        return State(moved(state.top), log_spreads, tuple(map(moved, state.positions)), deviations)


def block_diagonal(blocks: list[np.ndarray]) -> np.ndarray:
    rows, columns = np.cumsum([(0, 0), *(block.shape for block in blocks)], axis=0).T
    whole = np.zeros((rows[-1], columns[-1]))
    for n, block in enumerate(blocks):
        whole[rows[n] : rows[n + 1], columns[n] : columns[n + 1]] = block
    return whole
