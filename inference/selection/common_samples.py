"""Put rival models on one footing: the same responses, categories and samples."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from steersman.inference.encoding.design import Design
from steersman.inference.encoding.encoding import Encoding, encode
from steersman.models.data.runs import Runs
from steersman.models.families.emission import Discrete
from steersman.models.model import Model


@dataclass(frozen=True, eq=False)
class CommonSamples:
    """What every candidate can score.

    Attributes:
        rows: Whether every candidate has its terms at each row of the frame.
        cells: For each observed column, whether every candidate scores it at each row.
    """

    rows: np.ndarray
    cells: Mapping[str, np.ndarray]

    @property
    def scored(self) -> np.ndarray:
        """The rows at which anything is scored."""
        return np.logical_or.reduce(list(self.cells.values()))

    def at(self, rows: np.ndarray) -> "CommonSamples":
        """The same for a frame made of these rows."""
        return CommonSamples(self.rows[rows], {name: cells[rows] for name, cells in self.cells.items()})

    def restrict(self, model: Model, design: Design, wanted: np.ndarray) -> Design:
        """A model's design at the common samples among the `wanted` rows."""
        design = design.take(np.flatnonzero((self.rows & wanted)[design.rows]))
        shown = np.stack([self.cells[name][design.rows] for name in model.observed], axis=1)
        return replace(design, responses=np.where(shown, design.responses, np.nan))


def common_samples(models: Mapping[str, Model], runs: Runs) -> tuple[CommonSamples, list[str]]:
    """The samples that all the models can score, and notes on any way in which they still differ.

    Raises:
        ValueError: A model does not suit the runs, or the models do not explain the same things.
    """
    count, notes = len(runs.frame), []
    rows, cells = np.ones(count, dtype=bool), dict[str, np.ndarray]()
    first: tuple[str, Encoding] | None = None
    for name, model in models.items():
        with _blaming(name):
            encoding, design = encode(model, runs)
        first = first or (name, encoding)
        _refuse_different(*first, name, encoding)
        if encoding.devices != first[1].devices:
            notes.append(
                f"{first[0]!r} and {name!r} assume different devices (resolution, limits or censoring), "
                "which moves their scores whatever their laws."
            )
        rows &= np.bincount(design.rows, minlength=count) > 0
        for response, values in zip(encoding.model.observed, design.responses.T, strict=True):
            present = np.bincount(design.rows[values == values], minlength=count) > 0
            cells[response] = cells.get(response, True) & present
    common = CommonSamples(rows, cells)
    if not common.scored.any():
        raise ValueError("no sample can be scored by every candidate; check their lags and `where` terms")
    return common, notes


def declared(name: str, model: Model, runs: Runs) -> Model:
    """The model resolved for the whole study, with all its categories, some of which a fold may never see."""
    with _blaming(name):
        encoding, _ = encode(model, runs)
    emissions = [
        replace(each, categories=encoding.categories[each.response]) if isinstance(each, Discrete) else each
        for each in encoding.model.emissions
    ]
    return replace(encoding.model, emissions=emissions, categories=dict(encoding.vocabulary.levels))


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"candidate {name!r}: {error}") from None


def _refuse_different(first_name: str, first: Encoding, name: str, other: Encoding) -> None:
    def explained(encoding: Encoding) -> list[str]:
        return sorted(f"{each} (discrete)" if each in encoding.categories else each for each in encoding.model.observed)

    if explained(first) != explained(other):
        raise ValueError(
            f"candidates must explain the same responses, but {first_name!r} explains {', '.join(explained(first))} "
            f"and {name!r} explains {', '.join(explained(other))}"
        )
