"""Each kind of result as the groups of a saved file. As in `encoding_schema`, the keys belong to the format."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from steersman.inference.parameters.layout import Layout
from steersman.inference.results.diagnostics import Diagnostics
from steersman.inference.results.estimate import Estimate
from steersman.inference.results.fit import Fit
from steersman.inference.results.moves import Moves
from steersman.inference.results.operator_posterior import OperatorPosterior
from steersman.inference.results.population import Population
from steersman.inference.results.population_draws import Draws
from steersman.inference.results.posterior import Posterior
from steersman.inference.results.training import Scale, Training
from steersman.inference.results.trees import legal
from steersman.inference.results.variability import Spread, Variability
from steersman.models import checks
from steersman.models.notes import Note
from steersman.storage.document import Document
from steersman.storage.encoding_schema import (
    AS_IS,
    EFFECTS,
    FLAG,
    MASK,
    NUMBER,
    SIZE,
    UNITS,
    Record,
    Value,
    by_name,
    list_of,
    optional,
    read_encoding,
    write_encoding,
)
from steersman.storage.migrations import FORMAT

_Groups = dict[str, xr.Dataset]
_COUNT, _LIST = Value(lambda value, key: checks.whole(value, key, 0)), list_of(AS_IS)


@dataclass(frozen=True)
class Group:
    """An object's attributes as a group: `{key: (attribute, dimensions)}` and `{key: (attribute, how it is held)}`."""

    arrays: Mapping[str, tuple[str, tuple[str, ...]]]
    facts: Mapping[str, tuple[str, Value | Record]]

    def write(self, owner: Any) -> xr.Dataset:
        arrays = {key: (dims, getattr(owner, name)) for key, (name, dims) in self.arrays.items()}
        return xr.Dataset(arrays, attrs=Record(dict, self.facts).write(owner))

    def read(self, group: xr.Dataset) -> dict[str, Any]:
        arrays = {name: group[key].transpose(*dims).to_numpy() for key, (name, dims) in self.arrays.items()}
        return arrays | {name: held.read(group.attrs[key], key) for key, (name, held) in self.facts.items()}


_NOTE = Value(lambda saved, _: Note(saved["code"], saved["text"]), lambda note: {"code": note.code, "text": str(note)})
_SCALE = Record(Scale, {"mean": ("mean", NUMBER), "spread": ("spread", SIZE), "within": ("within", SIZE)})
_TRAINING = Record(
    Training,
    {
        "operators": ("operators", _COUNT),
        "by_operator": ("by_operator", NUMBER),
        "digests": ("digests", _LIST),
        "scales": ("scales", by_name(_SCALE)),
    },
)
_FROM_THE_DATA: dict[str, tuple[str, Value | Record]] = {
    "unidentified": ("unidentified", _LIST),
    "filtered": ("filtered", _LIST),
    "training": ("training", optional(_TRAINING)),
}
_MOVES = Group(
    {
        "visits": ("visits", ("input", "from_mode")),
        "chances": ("chances", ("input", "from_mode", "to_mode")),
        "slopes": ("slopes", ("input", "from_mode", "to_mode", "mode", "term")),
    },
    {},
)
_POINTS = {"points": ("points", ("draw", "free"))}
_ESTIMATE = Group(_POINTS, {})
_FIT = Group(
    {
        "point": ("point", ("free",)),
        "root": ("root", ("free", "axis")),
        "trace": ("trace", ("step",)),
        "rivals": ("rivals", ("rival", "free")),
        "starts": ("starts", ("mode",)),
        "switches": ("switches", ("from_mode", "to_mode")),
    },
    {
        "log_likelihood": ("log_likelihood", NUMBER),
        "converged": ("converged", FLAG),
        "samples": ("samples", _COUNT),
        "unscored": ("unscored", _COUNT),
        "runs_vary": ("runs_vary", FLAG),
        **_FROM_THE_DATA,
    },
)
_OPTIMA = {"log_posterior": "log_posterior", "found": "found"}  # key: column
_CHECKS = {"r_hat": "r_hat", "ess_bulk": "ess_bulk", "ess_tail": "ess_tail"}
_BEHAVIOUR = {"time_in_mode": "time_in_mode", "dwell_time": "dwell_time"}
_COUNTS = ("path", "unit", "origin", "mode")
_POPULATION = Group(_POINTS | {"usage": ("usage", ("unit", "mode"))}, {})
_POPULATION_DRAWS = Group(
    {"top": ("top", ("draw", "slot", "free")), "people": ("people", ("draw", "operator", "own_slot", "free"))},
    {"units": ("units", UNITS)},
)
_SPREAD = Group(
    {"directions": ("directions", ("free", "direction")), "spreads": ("spreads", ("draw", "direction"))}, {}
)
_VARIABILITY = Group(
    {"slopes": ("slopes", ("draw", "effect", "free")), "at": ("at", ("row", "effect"))},
    {"effects": ("effects", EFFECTS), "required": ("required", MASK), "stranger": ("stranger", FLAG)},
)
_POSTERIOR = Group(_POINTS | {"rival_weights": ("rival_weights", ("rival",))}, {"units": ("units", optional(UNITS))})
_OPERATOR = Group(
    _POINTS,
    {
        "chains": ("chains", Value(checks.whole)),
        "who": ("who", AS_IS),
        "notes": ("inherited", list_of(_NOTE)),
        "failed": ("failed", _LIST),
        **_FROM_THE_DATA,
    },
)


def _write_estimate(estimate: Estimate) -> _Groups:
    return {"coordinates": _ESTIMATE.write(estimate)}


def _read_estimate(layout: Layout, groups: _Groups) -> Estimate:
    return Estimate(layout, **_ESTIMATE.read(groups["coordinates"]))


def _write_fit(fit: Fit) -> _Groups:
    optima = {key: ("optimum", fit.optima[column].to_numpy()) for key, column in _OPTIMA.items()}
    return {"fit": _FIT.write(fit).assign(optima)} | ({"moves": _MOVES.write(fit.moves)} if fit.moves else {})


def _read_fit(layout: Layout, groups: _Groups) -> Fit:
    fields = _FIT.read(groups["fit"])
    optima = pd.DataFrame({column: groups["fit"][key].to_numpy() for key, column in _OPTIMA.items()})
    moves = Moves(**_MOVES.read(groups["moves"])) if "moves" in groups else None
    return Fit(layout, fields.pop("point")[None], optima=optima, moves=moves, **fields)


def _write_sampled(result: Posterior | Population) -> _Groups:
    table = result.diagnostics.table
    columns = {key: ("label", table[column].to_numpy()) for key, column in _CHECKS.items()}
    return {
        **_write_fit(result.fit),
        "sample_stats": result.idata["sample_stats"].to_dataset(),
        "diagnostics": xr.Dataset(columns, attrs={"labels": table.index.tolist(), "limit": result.diagnostics.limit}),
        "counts": xr.Dataset({"counts": (_COUNTS, result.counts)}),
    }


def _read_sampled(layout: Layout, groups: _Groups) -> dict[str, Any]:
    statistics = {str(name): values.to_numpy() for name, values in groups["sample_stats"].items()}
    if statistics["diverging"].size != groups["coordinates"].sizes["draw"]:
        raise ValueError("its draws do not fit its chains")
    group = groups["diagnostics"]
    table = pd.DataFrame({column: group[key].to_numpy() for key, column in _CHECKS.items()}, group.attrs["labels"])
    diagnostics = Diagnostics(table, int(statistics["diverging"].sum()), NUMBER.read(group.attrs["limit"], "limit"))
    return {
        "fit": _read_fit(layout, groups),
        "statistics": statistics,
        "diagnostics": diagnostics,
        "counts": groups["counts"]["counts"].transpose(*_COUNTS).to_numpy(),
    }


def _write_variability(variability: Variability | None) -> _Groups:
    if variability is None:
        return {}
    return {"variability": _VARIABILITY.write(variability), "between_runs": _SPREAD.write(variability.runs)}


def _read_variability(groups: _Groups) -> Variability | None:
    if "variability" not in groups:
        return None
    return Variability(runs=Spread(**_SPREAD.read(groups["between_runs"])), **_VARIABILITY.read(groups["variability"]))


def _write_posterior(posterior: Posterior) -> _Groups:
    rivals = {f"rival_{n}": (("rival_chain", "rival_draw", "free"), each) for n, each in enumerate(posterior.rivals, 1)}
    behaviour = {
        key: (("draw", "mode"), posterior.behaviour[name])
        for key, name in _BEHAVIOUR.items()
        if name in posterior.behaviour
    }
    own = {"coordinates": _POSTERIOR.write(posterior).assign(rivals), "behaviour": xr.Dataset(behaviour)}
    return _write_sampled(posterior) | _write_variability(posterior.variability) | own


def _read_posterior(layout: Layout, groups: _Groups) -> Posterior:
    group = groups["coordinates"]
    return Posterior(
        layout,
        **_POSTERIOR.read(group),
        variability=_read_variability(groups),
        **_read_sampled(layout, groups),
        behaviour={
            name: groups["behaviour"][key].to_numpy() for key, name in _BEHAVIOUR.items() if key in groups["behaviour"]
        },
        rivals=[group[f"rival_{n}"].to_numpy() for n in range(1, group.sizes["rival"] + 1)],
    )


def _write_population(population: Population) -> _Groups:
    draws = population.sampled
    coordinates = _POPULATION_DRAWS.write(draws).assign(_POPULATION.write(population))
    between = {f"between_operators_{slot}": _SPREAD.write(each) for slot, each in enumerate(draws.between)}
    return {
        **_write_sampled(population),
        "coordinates": coordinates,
        "between_runs": _SPREAD.write(draws.runs),
        **between,
    }


def _read_population(layout: Layout, groups: _Groups) -> Population:
    group = groups["coordinates"]
    between = [Spread(**_SPREAD.read(groups[f"between_operators_{slot}"])) for slot in range(group.sizes["own_slot"])]
    draws = Draws(
        **_POPULATION_DRAWS.read(group), between=tuple(between), runs=Spread(**_SPREAD.read(groups["between_runs"]))
    )
    within, sizes = draws.units.effects.within, [group.sizes[dim] for dim in ("unit", "operator", "slot", "own_slot")]
    if sizes != [len(draws.units.labels), len(draws.units.operators), 1 + len(within), 1 + within.sum()]:
        raise ValueError("its draws do not fit its operators")
    return Population(layout, sampled=draws, **_POPULATION.read(group), **_read_sampled(layout, groups))


def _write_operator(operator: OperatorPosterior) -> _Groups:
    counts = {} if operator.counts is None else {"counts": (("path", "origin", "mode"), operator.counts)}
    return {"coordinates": _OPERATOR.write(operator).assign(counts)} | _write_variability(operator.variability)


def _read_operator(layout: Layout, groups: _Groups) -> OperatorPosterior:
    group = groups["coordinates"]
    counts = group["counts"].to_numpy() if "counts" in group else None
    return OperatorPosterior(layout, **_OPERATOR.read(group), variability=_read_variability(groups), counts=counts)


def _params(result: Estimate) -> _Groups:
    return {"params": legal(result.params)}


def _arviz_groups(result: Posterior | Population) -> _Groups:
    return _params(result.fit) | {name: node.to_dataset() for name, node in result.idata.children.items()}


@dataclass(frozen=True)
class Kind:
    """How one class of result becomes groups and comes back, and what of it is shown to other programs."""

    result: type
    write: Callable[[Any], _Groups]
    read: Callable[[Layout, _Groups], Estimate]
    show: Callable[[Any], _Groups]


KINDS = {
    "estimate": Kind(Estimate, _write_estimate, _read_estimate, _params),
    "fit": Kind(Fit, _write_fit, _read_fit, _params),
    "posterior": Kind(Posterior, _write_posterior, _read_posterior, _arviz_groups),
    "population": Kind(Population, _write_population, _read_population, _arviz_groups),
    "operator_posterior": Kind(OperatorPosterior, _write_operator, _read_operator, _params),
}


def kind_of(result: Any) -> str:
    for name, kind in KINDS.items():
        if type(result) is kind.result:
            return name
    raise ValueError(f"can save a fit or posterior, or a dictionary of them, not {type(result).__name__}")


def write_result(result: Any) -> Document:
    name = kind_of(result)
    facts = {"encoding": write_encoding(result.encoding)}
    return Document(FORMAT, name, facts, KINDS[name].write(result), KINDS[name].show(result))


def read_result(document: Document) -> Estimate:
    """The result in a document of the newest format."""
    checks.position(document.kind, KINDS, "its kind")
    layout = Layout(read_encoding(document.facts["encoding"]))
    sizes = {"free": layout.free} | dict.fromkeys(("mode", "from_mode", "to_mode"), layout.modes)
    if "coordinates" in document.groups:
        draws = document.groups["coordinates"].sizes["draw"]
        shared = [group for name, group in document.groups.items() if name.startswith(("between", "variability"))]
        if any(group.sizes["draw"] != draws for group in shared):
            raise ValueError("its draws do not fit each other")
    if any(group.sizes.get(dim, size) != size for group in document.groups.values() for dim, size in sizes.items()):
        raise ValueError("its parameters do not fit its model")
    result = KINDS[document.kind].read(layout, document.groups)
    if not len(result.points) or not np.isfinite(result.points).all():
        raise ValueError("its parameters are not finite numbers")
    result.parameters.arrays(result.points[:1])  # Whatever is wrong with its labels shows now, not later.
    return result
