"""One change of the modes' numbers, applied to each kind of thing that a result holds."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from steersman.inference.parameters.labels import Labels
from steersman.inference.results.diagnostics import Diagnostics
from steersman.inference.results.entries import Entry


@dataclass(frozen=True, eq=False)
class Renumbering:
    """Old mode `order[k]` becomes mode k."""

    labels: Labels
    order: np.ndarray

    def points(self, points: np.ndarray) -> np.ndarray:
        return self.labels.permute(points, self.order)

    def steps(self, steps: np.ndarray) -> np.ndarray:
        """Differences between points, along the last axis."""
        return self.points(steps) - self.points(np.zeros(steps.shape[-1]))

    def directions(self, columns: np.ndarray) -> np.ndarray:
        """The same as columns, such as the root of a covariance."""
        return np.ascontiguousarray(self.steps(columns.T).T)

    def sources(self, entries: Iterable[Entry]) -> dict[str, str]:
        """For each entry's label, the label that its number had before."""
        names = self.labels.layout.model.mode_names
        before = {name: names[old] for name, old in zip(names, self.order, strict=True)}
        return {entry.label: entry.with_modes(before).label for entry in entries}

    def chosen(self, labels: Collection[str], entries: Sequence[Entry]) -> tuple[str, ...]:
        """What some of the entries are now called."""
        return tuple(new for new, old in self.sources(entries).items() if old in labels)

    def diagnostics(self, diagnostics: Diagnostics, entries: Sequence[Entry]) -> Diagnostics:
        sources = {new: old for new, old in self.sources(entries).items() if old in diagnostics.table.index}
        return replace(diagnostics, table=diagnostics.table.loc[list(sources.values())].set_axis(list(sources)))
