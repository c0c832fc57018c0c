"""The prior over a point: Dirichlets in logit coordinates, times one normal over everything else."""

import copy
import math

import numpy as np

from steersman.inference.encoding.scaling import GAIN_LIMIT
from steersman.inference.kernels.records import CATEGORICAL, INITIAL, ORDINAL
from steersman.inference.parameters.layout import Block, Layout
from steersman.models import checks
from steersman.models.priors import VirtualCounts, count_table, transition_counts

_LOG_DOF = (math.log(8.0), 1.25)  # mean and standard deviation of the log of the degrees of freedom above two
_LOG_GAP = (0.0, 1.0)
_HELD = 0.1


class Prior:
    """The numbers of a model's prior. With `prior=None` they are all zero.

    Attributes:
        virtual: The virtual count of each natural parameter.
        mean, precision: The normal part, over the point. Its rows for anchors are zero.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.virtual = np.zeros(len(layout.index))
        self.mean, self.precision = np.zeros(layout.free), np.zeros((layout.free, layout.free))
        self.log_normaliser, self.proper = 0.0, layout.model.prior is not None
        if settings := layout.model.prior:
            for block in layout.blocks:
                if block.softmax:
                    self._add_softmax(block, settings)
                elif block.continuous:
                    self._add_continuous(block, settings)
                elif block.family == ORDINAL:
                    self._add_gains(block, np.zeros(block.terms), np.eye(block.terms) / (2 * settings.slope_sd) ** 2)
                    self._set(block.extras, *_LOG_GAP)
        self.normal = np.flatnonzero(np.diag(self.precision))
        self._root = np.linalg.cholesky(self.precision[np.ix_(self.normal, self.normal)])
        self.log_normaliser += np.log(np.diag(self._root)).sum() - 0.5 * len(self.normal) * math.log(2 * math.pi)

    def require_proper(self, purpose: str) -> None:
        if not self.proper:
            raise ValueError(f"{purpose} needs a proper prior: not prior=None, and no virtual count of zero")

    def holding(self, natural: np.ndarray, point: np.ndarray) -> "Prior":
        """A copy that keeps these log noises near their values at the point."""
        held = copy.copy(self)
        held.mean, held.precision = self.mean.copy(), self.precision.copy()
        for position in natural:
            held._set(position[None], float(point[self.layout.index[position]]), _HELD)
        return held

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """One point from the prior."""
        self.require_proper("drawing from the prior")
        point = self.mean.copy()
        point[self.normal] += np.linalg.solve(self._root.T, rng.standard_normal(len(self.normal)))
        natural = self.layout.natural(point)
        cells = np.flatnonzero(self.virtual)
        counts = self.virtual[cells]
        # The log of a gamma draw, in a form that small counts cannot underflow.
        natural[cells] = np.log(rng.gamma(counts + 1)) - rng.exponential(size=len(cells)) / counts
        return self.layout.point(natural)

    def _counts(self, block: Block, settings: VirtualCounts) -> np.ndarray:
        model, encoding = self.layout.model, self.layout.encoding
        modes, values = ("mode", model.mode_names), block.basis.anchors
        if block.family == INITIAL:
            return count_table(settings.initial, modes)[:, None]
        if block.family != CATEGORICAL:
            return transition_counts(
                settings.transitions, model.mode_names, block.mode, np.array(block.allowed), values
            )
        counts = settings.observations
        if isinstance(counts, dict) and counts.keys() & set(model.responses):
            for name in counts:
                checks.position(name, model.responses, "in the virtual counts, the response")
            counts = counts.get(block.response, VirtualCounts.observations)
        return count_table(counts, modes, ("category", encoding.categories[block.response]), ("value", values))[
            block.mode
        ]

    def _add_softmax(self, block: Block, settings: VirtualCounts) -> None:
        anchors, allowed = len(block.basis.anchors), np.array(block.allowed)
        counts = self.virtual[block.natural[:, :anchors]] = self._counts(block, settings)
        for column in counts[allowed].T:
            self.proper &= bool(column.all())
            if column.all():
                self.log_normaliser += math.lgamma(column.sum()) - sum(map(math.lgamma, column))
        # Independent normals on every outcome's slope, seen from the reference: no outcome is special.
        for slopes in self.layout.index[block.natural[:, anchors:]].T:
            free = slopes[slopes >= 0]
            self.precision[np.ix_(free, free)] = (np.eye(len(free)) - 1 / allowed.sum()) / settings.slope_sd**2

    def _add_continuous(self, block: Block, settings: VirtualCounts) -> None:
        pooled = self.layout.encoding.pooled[block.response]
        if settings.gain_sd is None:
            # Where smooth signals make the pooled gains huge, a mode with no gains at all must stay within reach.
            limit = max(GAIN_LIMIT, 3 * np.abs(pooled.gains).max())
            precision = settings.gains * pooled.gram / pooled.noise**2 + np.eye(block.terms) / limit**2
            self._add_gains(block, pooled.gains, precision)
        else:
            to_user = pooled.unit * block.basis.matrix
            offset = pooled.centre * np.isin(np.arange(block.terms), block.columns.constant)
            self._add_gains(block, np.linalg.solve(to_user, -offset), to_user.T @ to_user / settings.gain_sd**2)
        noise = float(np.mean([self.layout.encoding.pooled[name].noise for name in block.noise_sharers]))
        scale = settings.noise_scale / pooled.unit if settings.noise_scale else noise / 2
        self._set(block.extras[:1], math.log(scale), settings.noise_spread)
        self._set(block.extras[1:], *_LOG_DOF)

    def _add_gains(self, block: Block, mean: np.ndarray, precision: np.ndarray) -> None:
        """Fixed gains are summed out of the prior, and a shared gain gathers it from every mode."""
        index = self.layout.index[block.gains]
        learnt = index >= 0
        if not learnt.all():
            precision = np.linalg.inv(np.linalg.inv(precision)[np.ix_(learnt, learnt)])
        self.mean[index[learnt]] = mean[learnt]
        self.precision[np.ix_(index[learnt], index[learnt])] += precision

    def _set(self, natural: np.ndarray, mean: float, spread: float) -> None:
        index = self.layout.index[natural]
        index = index[index >= 0]
        self.mean[index], self.precision[index, index] = mean, spread**-2
