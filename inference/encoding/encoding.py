"""All that a model learns from its training data besides its parameters: levels, scales and devices.

Kernels work on standardised terms, so that units and offsets change nothing. Other data is scaled the same way.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from steersman.inference.encoding import moments
from steersman.inference.encoding.design import Design, Designer
from steersman.inference.encoding.leaks import refuse_leaks
from steersman.inference.encoding.resolving import at_rate, levels_of, model_vocabulary, resolve
from steersman.inference.encoding.rounding import flatten_rounding
from steersman.inference.encoding.scaling import Baseline, Basis, size_basis, softmax_basis
from steersman.inference.families.family import family_of
from steersman.models.data.device import Device
from steersman.models.data.resampling import resample
from steersman.models.data.runs import Runs
from steersman.models.families.emission import Discrete
from steersman.models.model import Model
from steersman.models.terms import syntax
from steersman.models.terms.program import Vocabulary, column_in, numbers_of


@dataclass(frozen=True, eq=False)
class Encoding:
    """A resolved model with the scales of its training data.

    Attributes:
        categories: Of each discrete response.
        devices, baselines: The device and the single best law of each numeric response.
        contexts, emissions, noises: The basis of each mode of origin, of each emission, and of its noise terms.
    """

    model: Model
    vocabulary: Vocabulary
    categories: Mapping[str, Sequence]
    devices: Mapping[str, Device]
    baselines: Mapping[str, Baseline]
    contexts: Sequence[Basis]
    emissions: Sequence[Basis]
    noises: Sequence[Basis | None]

    def __post_init__(self) -> None:
        object.__setattr__(self, "model", replace(self.model))
        object.__setattr__(self.model, "encoding", self)

    @cached_property
    def linear(self) -> dict[str, Baseline]:
        """The baselines of the responses that follow linear laws."""
        linear = [each for each in self.model.emissions if family_of(each).LINEAR]
        return {name: self.baselines[name] for each in linear for name in each.responses}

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
    flatten_rounding(designer.program, runs, design.terms)
    for name, column in zip(model.responses, design.responses.T, strict=False):
        if np.isnan(column).all():
            raise ValueError(f"{name!r} is missing at every sample that has the model's terms")
    encoding = _encoding(designer, design, runs.frame, runs.resolution)
    if model.prior is None:
        _refuse_redundant(designer, design)
    return encoding, design


def plain_encoding(model: Model, dt: float | None) -> Encoding:
    """For parameters that were written down. It scales nothing, unless the model is a fit's own."""
    if model.encoding is not None and dt in (None, model.encoding.dt):
        return model.encoding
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
            if emission.ORDERED and not ordered and isinstance(found[-1], str):
                raise ValueError(f"the ratings in {name!r} are text; give their order with `categories`")
            categories[name] = found
    return Designer(model, model_vocabulary(model, frame, dt), categories)


def _encoding(designer: Designer, design: Design, frame: pd.DataFrame, grids: Mapping[str, float]) -> Encoding:
    model = designer.model
    unit = model.prior.context_scale if model.prior else None
    moving = design.rows[~design.restart]
    tied = (*model.fixed, *model.shared)
    contexts = {columns: softmax_basis(columns, design.terms, moving, unit, tied) for columns in set(designer.contexts)}
    bases, noises, devices, baselines = [], [], dict[str, Device](), dict[str, Baseline]()
    for emission, columns, sizes in zip(model.emissions, designer.emissions, designer.noises, strict=True):
        family = family_of(emission)
        responses = {name: design.responses[:, model.responses.index(name)] for name in emission.responses}
        rows = design.rows[np.logical_or.reduce([values == values for values in responses.values()])]
        bases.append(family.basis(emission, columns, design.terms, rows, unit))
        noises.append(size_basis(sizes, design.terms, rows, unit) if sizes else None)
        if not isinstance(emission, Discrete):
            devices |= {name: family.device(emission, numbers_of(frame[name]), grids.get(name)) for name in responses}
            baselines |= family.baselines(emission, columns, bases[-1], design, responses, devices)
    origins = [contexts[columns] for columns in designer.contexts]
    return Encoding(model, designer.program.vocabulary, designer.categories, devices, baselines, origins, bases, noises)


def _refuse_redundant(designer: Designer, design: Design) -> None:
    for columns in [*dict.fromkeys(designer.contexts), *designer.emissions]:
        fixed = set(designer.model.fixed).union(*(each.fixed for each in designer.model.emissions))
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
