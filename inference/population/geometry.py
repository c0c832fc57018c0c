"""The constants of `density`'s change of variables, from a normal approximation."""

import numpy as np

from steersman.inference.encoding.moments import power
from steersman.inference.kernels import population as density
from steersman.inference.kernels.memory import Record
from steersman.inference.population.approximation import Approximation, diagonals
from steersman.inference.population.hierarchy import Hierarchy


def _single(matrices: np.ndarray) -> np.ndarray:
    """Rounded so that they stay exactly symmetric, as the gradient assumes."""
    return ((matrices + matrices.mT) / 2).astype(np.float32)


class Geometry:
    """A hierarchy as the sampler sees it. `data` is the kernel's record, valid while this object lives."""

    def __init__(self, hierarchy: Hierarchy, near: Approximation) -> None:
        variation, group_of = hierarchy.variation, hierarchy.members.group_of
        self._held: list[object] = [hierarchy]
        self.shape = (1 + len(near.centres) + len(group_of), len(variation.basis))
        self.size = self.shape[0] * self.shape[1]
        variance, own = np.exp(2 * near.log_spreads), diagonals(near.member_covariance)

        # A member's mean in one coordinate follows from the precision that the data give it with the others free
        # (`marginal`), and the others follow it by regression (`cross`). Its scale uses the precision with the others
        # held (`conditional`), which never stretches a combination that the data pin down.
        conditional = diagonals(near.likelihoods.curvature)
        scale = np.sqrt(variance / (1 + conditional * variance))
        scaled = near.member_covariance / (scale[:, :, None] * scale[:, None])
        members = self._records(
            density.MEMBER,
            problem=[problem.address for problem in hierarchy.problems],
            group=group_of.tolist(),
            mean=near.members,
            root=_single(power(scaled, 0.5)),
            cross=_single(scaled * (1 - np.eye(len(variance)))),
            lever=scale / own,
            slope=near.members / own - near.centres[group_of] / variance,
            marginal=np.maximum(1 / own - 1 / variance, 0.0),
            conditional=conditional,
        )

        # A centre's variance goes as the spread's square plus the `excess` that its members' own errors add.
        weights = np.zeros_like(near.centres)
        np.add.at(weights, group_of, np.maximum(1 - own / variance, 1e-6) / variance)
        squares = np.bincount(group_of)[:, None] / weights
        groups = self._records(
            density.GROUP,
            centre=near.centres,
            root=power(near.centre_covariance / np.sqrt(squares[:, :, None] * squares[:, None]), 0.5),
            excess=np.maximum(squares - variance, 0.0),
        )
        rows, columns = np.argwhere(variation.basis).astype(np.int64).T
        self.data = self._records(
            density.POPULATION,
            free=[len(variance)],
            groups=[len(groups)],
            members=[len(members)],
            pooled=[hierarchy.pooled.address],
            entries=[len(rows)],
            rows=rows[None],
            columns=columns[None],
            basis=variation.basis[None, rows, columns],
            prior_mean=variation.mean[None],
            prior_precision=variation.precision[None],
            log_spreads=near.log_spreads[None],
            root=power(near.information, -0.5)[None],
            group_at=[groups.ctypes.data],
            member_at=[members.ctypes.data],
        ).reshape(())

    def place(self, white: np.ndarray) -> np.ndarray:
        """(draw, size) positions as (draw, row, free): the log spreads, each centre, then each member."""
        return self._walk(white, 0)[0].reshape(len(white), *self.shape)

    def gradient(self, white: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log density, up to a constant, and its gradient at (draw, size) positions."""
        gradients = np.empty(white.shape)
        return self._walk(white, gradients.ctypes.data)[1], gradients

    def _walk(self, white: np.ndarray, gradients: int) -> tuple[np.ndarray, np.ndarray]:
        white = np.ascontiguousarray(white, dtype=float).reshape(len(white), self.size)
        placed, values = np.empty(white.shape), np.empty(len(white))
        density.walk_each(self.data.ctypes.data, white, placed, gradients, values)
        return placed, values

    def _records(self, record: Record, **fields: np.ndarray | list[int]) -> np.ndarray:
        """A record for each entry of the fields. Lists go in as they are, and arrays by the address of each row."""
        records = np.zeros(len(next(iter(fields.values()))), record.dtype)
        for name, values in fields.items():
            if isinstance(values, np.ndarray):
                self._held.append(array := np.ascontiguousarray(values))
                values = [row.ctypes.data for row in array]
            records[name] = values
        self._held.append(records)
        return records
