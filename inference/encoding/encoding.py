"""All that a model learns from its training data besides its parameters: levels, scales and devices.

Kernels work on standardised terms, so that units and offsets change nothing. Other data is scaled the same way.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from steersman.inference.encoding import moments
from steersman.inference.encoding.design import Design, Designer
from steersman.inference.encoding.leaks import refuse_leaks
from steersman.inference.encoding.resolving import at_rate, levels_of, resolve, vocabulary_of
from steersman.inference.encoding.scaling import Basis, Pooled, linear_basis, pooled_laws, softmax_basis
from steersman.models.data.device import Device, device_of
from steersman.models.data.resampling import resample
from steersman.models.data.runs import Runs
from steersman.models.families.emission import Categorical, Continuous, Discrete
from steersman.models.model import Model
from steersman.models.terms import syntax
from steersman.models.terms.program import Vocabulary, column_in, numbers_of


@dataclass(frozen=True, eq=False)
class Encoding:
    """A resolved model with the scales of its training data.

    Attributes:
        categories: Of each discrete response.
        devices, pooled: The device and the single best law of each continuous response.
        contexts, emissions: The basis of each mode of origin, and of each emission.
    """

    model: Model
    vocabulary: Vocabulary
    categories: Mapping[str, Sequence]
    devices: Mapping[str, Device]
    pooled: Mapping[str, Pooled]
    contexts: Sequence[Basis]
    emissions: Sequence[Basis]

    @property
    def dt(self) -> float | None:
        return self.vocabulary.dt

    @cached_property
    def designer(self) -> Designer:
        return Designer(self.model, self.vocabulary, self.categories)

    def conform(self, runs: Runs) -> Runs:
        """The runs at the training rate. Gains mean nothing at any other."""
        if self.dt is None or (runs.dt is not None and abs(runs.dt / self.dt - 1) < 0.005):
            return runs
        if runs.dt is None or runs.dt > self.dt:
            found = "have no time column" if runs.dt is None else f"have one every {runs.dt:g} s"
            raise ValueError(f"the fit was made with a sample every {self.dt:g} s, but these runs {found}")
        return resample(runs, self.dt)


def encode(model: Model, runs: Runs) -> tuple[Encoding, Design]:
    """Learn the encoding from training runs, and return it with their design."""
    if not isinstance(model, Model):
        raise ValueError(f"expected a model such as controller(), not {type(model).__name__}")
    model = resolve(model, runs)
    designer = _designer(model, runs.frame, runs.dt)
    if model.known:
        column_in(runs.frame, model.known)
    refuse_leaks(designer, runs.frame)
    design = designer.design(runs)
    for name, column in zip(model.responses, design.responses.T, strict=False):
        if np.isnan(column).all():
            raise ValueError(f"{name!r} is missing at every sample that has the model's terms")
    encoding = _encoding(designer, design, runs.frame, runs.resolution)
    if model.prior is None:
        _refuse_redundant(designer, design)
    return encoding, design


def plain_encoding(model: Model, dt: float | None) -> Encoding:
    """An encoding that scales nothing, for parameters that were written down rather than fitted."""
    model = at_rate(model, dt)
    names = {name for term in model.terms for name in syntax.columns_in(term)} | set(model.observed)
    declared = {each.response: each.categories for each in model.emissions if isinstance(each, Discrete)}
    frame = pd.DataFrame({name: pd.Series(dtype=object if name in declared else float) for name in names})
    designer, none = _designer(model, frame, dt), np.empty(0, dtype=int)
    design = Design(np.empty((designer.program.outputs, 0)), none, none > 0, np.empty((0, len(model.observed))))
    return _encoding(designer, design, frame, {})


def _designer(model: Model, frame: pd.DataFrame, dt: float | None) -> Designer:
    categories = {}
    for emission in model.emissions:
        if isinstance(emission, Discrete):
            name = emission.response
            found = emission.categories or model.categories.get(name) or levels_of(column_in(frame, name))
            if len(found) < 2:
                raise ValueError(f"{name!r} takes only the values {list(found)}; declare all of them with `categories`")
            ordered = (
                emission.categories or model.categories.get(name) or isinstance(frame[name].dtype, pd.CategoricalDtype)
            )
            if not isinstance(emission, Categorical) and not ordered and isinstance(found[-1], str):
                raise ValueError(f"the ratings in {name!r} are text; give their order with `categories`")
            categories[name] = found
    return Designer(model, vocabulary_of(model, frame, dt), categories)


def _encoding(designer: Designer, design: Design, frame: pd.DataFrame, grids: Mapping[str, float]) -> Encoding:
    model = designer.model
    unit = model.prior.context_scale if model.prior else None
    moving = design.rows[~design.restart]
    contexts = {columns: softmax_basis(columns, design.terms, moving, unit) for columns in set(designer.contexts)}
    bases, devices, pooled = [], {}, {}
    for emission, columns in zip(model.emissions, designer.emissions, strict=True):
        responses = {name: design.responses[:, model.responses.index(name)] for name in emission.responses}
        rows = design.rows[np.logical_or.reduce([values == values for values in responses.values()])]
        if isinstance(emission, Categorical):
            bases.append(softmax_basis(columns, design.terms, rows, unit))
        else:
            bases.append(
                linear_basis(emission, columns, design.terms, rows, None if isinstance(emission, Continuous) else unit)
            )
        if isinstance(emission, Continuous):
            for name in responses:
                devices[name] = device_of(emission, numbers_of(frame[name]), grids.get(name))
            pooled.update(pooled_laws(emission, columns, bases[-1], design, responses, devices))
    origins = [contexts[columns] for columns in designer.contexts]
    return Encoding(model, designer.program.vocabulary, designer.categories, devices, pooled, origins, bases)


def _refuse_redundant(designer: Designer, design: Design) -> None:
    for columns in [*dict.fromkeys(designer.contexts), *designer.emissions]:
        fixed = {term for emission in designer.model.emissions for term in getattr(emission, "fixed", ())}
        free = [index for index, term in enumerate(columns.terms) if term not in fixed]
        values = [design.terms[columns.outputs[index]] for index in free]
        rows = design.rows[np.isfinite(sum(values, np.zeros(design.terms.shape[1])))[design.rows]]
        found = moments.redundant(moments.triangle(values, rows)[:, 1:]) if len(rows) else []
        if found:
            labels = [columns.labels[index] for index in free]
            raise ValueError(
                f"without a prior the terms must be independent, but {', '.join(labels[i] for i in found)} "
                f"adds nothing to {', '.join(labels[: found[0]]) or 'zero'}; drop it, or keep the default prior"
            )
