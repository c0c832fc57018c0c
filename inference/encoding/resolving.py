"""Fit a model's wording to a data set: its axes, its sample rate and the terms that it can support."""

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from steersman.inference.encoding import moments
from steersman.inference.encoding.design import evaluate_terms
from steersman.inference.encoding.rounding import flatten_rounding
from steersman.models import limits
from steersman.models.data.axes import axes_in, error_sources, on_axis
from steersman.models.data.runs import KEYS, Runs
from steersman.models.families.emission import Discrete
from steersman.models.model import Model
from steersman.models.terms import syntax
from steersman.models.terms.program import EMPTY, Program, Vocabulary, column_in, numbers_of


def resolve(model: Model, runs: Runs) -> Model:
    """The model in this data's own columns and samples.

    Where the data has `control_x` and `control_y` in place of `control`, each axis gets its own copy of the emission.
    """
    model = at_rate(_across_axes(model, runs.frame), runs.dt)
    return _pruned(model, runs) if model.prune else model


def at_rate(model: Model, dt: float | None) -> Model:
    """The model with its lags in samples. Terms that become the same are kept once."""

    def convert(terms: Sequence[str]) -> list[str]:
        converted = [syntax.in_samples(term, dt) for term in terms]
        return [new for i, new in enumerate(converted) if new not in converted[:i] or terms[i] in terms[:i]]

    return _reworded(model, convert)


def model_vocabulary(model: Model, frame: pd.DataFrame, dt: float | None) -> Vocabulary:
    declared = {each.response: each.categories for each in model.emissions if isinstance(each, Discrete)}
    return vocabulary_of(model.terms, frame, dt, model.categories, declared)


def vocabulary_of(
    terms: Sequence[str],
    frame: pd.DataFrame,
    dt: float | None,
    categories: Mapping[str, Sequence],
    responses: Mapping[str, Sequence | None] | None = None,
) -> Vocabulary:
    """The levels of the discrete columns that the terms read, and the means of the centred ones.

    `categories` are as in a model, and `responses` holds those that its emissions declare.
    """
    levels, means, declared = {name: values for name, values in categories.items() if values}, {}, responses or {}
    for name in dict.fromkeys(name for term in terms for name in syntax.columns_in(term)):
        values = column_in(frame, name)
        if name not in levels and name in categories:
            levels[name] = declared.get(name) or _levels_with_empty(frame, name)
        if name not in levels and not pd.api.types.is_numeric_dtype(values):
            found = declared.get(name) or levels_of(values)
            if any(isinstance(level, str) for level in found):
                levels[name] = found
    for node in (node for term in terms if "centred" in term for node in ast.walk(syntax.parse(term))):
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "centred":
            name = str(syntax.column_of(node.args[0]))
            means[name] = float(np.nanmean(numbers_of(frame[name]))) if frame[name].count() else 0.0
    return Vocabulary(dt, levels, means)


def _levels_with_empty(frame: pd.DataFrame, name: str) -> tuple:
    """An empty cell inside a run would break the chain, so it becomes a value. One that ends a run is harmless."""
    found = levels_of(frame[name])
    if not found:
        raise ValueError(f"column {name!r} has no values; declare them with `categories`")
    inside = frame[name].isna() & frame.duplicated(KEYS, keep="last")
    return (*found, EMPTY) if inside.any() and EMPTY not in found else found


def levels_of(values: pd.Series) -> tuple:
    """A column's distinct values, in a categorical's own order or else sorted."""
    if isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered:
        return tuple(values.cat.categories.tolist())
    found = values.dropna().drop_duplicates()
    if len(found) > limits.CATEGORIES:
        numbers_of(values)  # Names the stray text in a column of numbers.
    limits.check(f"distinct values in column {values.name!r}", len(found), limits.CATEGORIES)
    plain = [int(value) if isinstance(value, float) and value.is_integer() else value for value in found.tolist()]
    if not all(isinstance(value, str | int | float) for value in plain):
        raise ValueError(f"column {values.name!r} must hold numbers or text, but holds {plain[0]!r}")
    return tuple(sorted(plain, key=lambda value: (isinstance(value, str), value)))


def _reworded(model: Model, reword: Callable[[Sequence[str]], Sequence[str]]) -> Model:
    return model.reworded(reword, [each.reworded(reword) for each in model.emissions])


def _across_axes(model: Model, frame: pd.DataFrame) -> Model:
    missing = [each for each in model.emissions if not isinstance(each, Discrete) and each.responses[0] not in frame]
    if not missing:
        return model
    wanted = dict.fromkeys([*model.responses, *(name for term in model.terms for name in syntax.columns_in(term))])
    axes = axes_in(frame.select_dtypes("number"), missing[0].responses[0])
    found = {
        axis: {name: on_axis(name, axis) for name in wanted if name not in frame and on_axis(name, axis) in frame}
        for axis in axes
    }
    if not (names := _complete_axes(found, frame)):
        return model

    def renaming(*chosen: Mapping[str, str]) -> Callable[[Sequence[str]], list[str]]:
        return lambda terms: list(dict.fromkeys(syntax.renamed(term, each) for each in chosen for term in terms))

    emissions = [each for each in model.emissions if each not in missing]
    for emission in missing:
        emissions += [
            emission.reworded(renaming(each), response=each.get(emission.response, emission.response)) for each in names
        ]
    return model.reworded(renaming(*names), emissions)


def _complete_axes(found: Mapping[str, dict[str, str]], frame: pd.DataFrame) -> list[dict[str, str]]:
    """Each axis's columns. A lone column with a long suffix, such as `control_mode`, is not an axis at all."""
    every = list(dict.fromkeys(name for columns in found.values() for name in columns))
    for axis, columns in found.items():
        lacking = [on_axis(name, axis) for name in every if name not in columns]
        if lacking and (len(axis) == 1 or sum(str(name).endswith(f"_{axis}") for name in frame) > 1):
            sources = [part for name in lacking for part in error_sources(name) or [name] if part not in frame]
            name, own = (sources or lacking)[0], next(iter(columns.values()))
            raise ValueError(
                f"the axis of {own!r} has no {name!r}, which the other axes have; name it with "
                f"columns={{{name!r}: ...}}, or set the axis aside with columns={{{own!r}: None}}"
            )
    return [columns for columns in found.values() if len(columns) == len(every)]


def _pruned(model: Model, runs: Runs) -> Model:
    # The first term that reads a column is the model's main input, so its absence stays an error.
    essential = next((syntax.columns_in(t) for each in model.emissions for t in each.terms if syntax.columns_in(t)), [])
    present = {*runs.frame.columns, *essential}
    model = _reworded(model, lambda terms: [term for term in terms if present.issuperset(syntax.columns_in(term))])

    program = Program(model_vocabulary(model, runs.frame, runs.dt))
    every = [*model.contexts, *(terms for each in model.emissions for terms in (each.terms, each.sizes) if terms)]
    lists = {tuple(terms): program.add_regression(terms) for terms in every}
    values = evaluate_terms(program, runs.frame, runs.stretches)
    flatten_rounding(program, runs, values)
    kept = {}
    for terms, columns in lists.items():
        chosen = [values[output] for output in columns.outputs]
        if any(terms == each.sizes != each.terms for each in model.emissions):
            chosen = list(np.abs(chosen))
        rows = np.flatnonzero(np.logical_and.reduce([np.isfinite(column) for column in chosen]))
        dropped = moments.redundant(moments.triangle(chosen, rows)[:, 1:]) if len(rows) > 2 * len(chosen) else []
        kept[terms] = list(dict.fromkeys(term for index, term in enumerate(columns.terms) if index not in dropped))
    return replace(_reworded(model, lambda terms: kept.get(tuple(terms), terms)), prune=False)
