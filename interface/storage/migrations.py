"""From each saved format to the next, so that the schemas need know only the newest.

A step works on plain values and arrays alone. It must not use the library's classes, which go on changing.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from steersman.storage.document import Document


def _encoding_from_1(encoding: dict[str, Any]) -> None:
    # The earliest files of format 1 lack these keys.
    model = encoding["model"] = {"ranked_by": None, "exogenous": []} | encoding["model"]
    if model["prior"] == "none":
        model["prior"] = None
    model |= {"initial": None, "transition": None, "fixed": {}, "shared": []}
    for emission in model["emissions"]:
        if emission["family"] == "Categorical":
            emission |= {"fixed": {}, "shared": []}
        if emission["family"] in ("Normal", "StudentT"):
            emission |= {"noise_terms": [], "correlated": False}
            # On a single column it had no effect.
            emission["shared_noise"] = bool(emission["shared_noise"]) and len(_listed(emission["response"])) > 1
    encoding["baselines"], encoding["noises"] = encoding.pop("pooled"), [None] * len(model["emissions"])


def _listed(names: str | list[str]) -> list[str]:
    return [names] if isinstance(names, str) else names


def _population_from_1(groups: dict[str, xr.Dataset]) -> None:
    """Each group had a centre, and each operator a point in each of their groups. Those become effects."""
    old = groups["coordinates"]
    pairs, by = old.attrs["members"], old.attrs["by"]
    operators, values = (list(dict.fromkeys(each)) for each in zip(*pairs, strict=True))
    operator_of, group_of = np.array([(operators.index(name), values.index(value)) for name, value in pairs]).T
    indicators = np.eye(len(values))[group_of, 1:]
    shares = np.array([indicators[operator_of == each].mean(axis=0) for each in range(len(operators))])
    means, within = shares.mean(axis=0), ((shares > 0) & (shares < 1)).any(axis=0)
    centres, members = old["centres"].to_numpy(), old["members"].to_numpy()
    slopes = centres[:, 1:] - centres[:, :1]
    top = np.concatenate([centres[:, :1] + means[None] @ slopes, slopes], axis=1)
    # Whatever someone's own groups leave open follows the population.
    people = np.repeat(top[:, None, np.r_[True, within]], len(operators), axis=1)
    for each in range(len(operators)):
        terms = np.column_stack([np.ones(len(pairs)), (indicators - means)[:, within]])[operator_of == each]
        people[:, each] += np.linalg.pinv(terms) @ (members[:, operator_of == each] - terms @ people[:, each])
    labels = {"operator": [name for name, _ in pairs], "run": list(range(len(pairs)))}
    effects = {
        "terms": [f"column({by!r})"] if by else [], "means": means.tolist(), "scales": [1.0] * len(means),
        "vocabulary": {"dt": None, "levels": {by: values} if by else {}, "means": {}}, "within": within.tolist(),
    }  # fmt: skip
    units = {"labels": labels | ({by: [value for _, value in pairs]} if by else {}), "effects": effects, "by": by}
    arrays = {"top": (("draw", "slot", "free"), top), "people": (("draw", "operator", "own_slot", "free"), people)}
    groups["coordinates"] = xr.Dataset(
        {"points": old["points"], "usage": old["usage"].rename(member="unit"), **arrays}, attrs={"units": units}
    )
    between = old[["basis", "spreads"]].rename(basis="directions", axis="direction").drop_attrs()
    groups["between_runs"] = none = between.isel(direction=slice(0))
    groups |= {f"between_operators_{slot}": none if slot else between for slot in range(people.shape[2])}


def _from_1(document: Document) -> None:
    _encoding_from_1(document.facts["encoding"])
    groups = document.groups
    unknown: dict[str, Any] = {"filtered": [], "training": None}
    if "fit" in groups:
        groups["fit"].attrs = groups["fit"].attrs["facts"] | unknown | {"runs_vary": False}
    if "behaviour" in groups:
        # Its stays ended with the runs. Those in the optimum's counts give the factor by which that shortened them.
        starts, switches = groups["fit"]["starts"].to_numpy(), groups["fit"]["switches"].to_numpy()
        samples, staying, moves = starts + switches.sum(axis=0), np.diag(switches), switches.sum(axis=1)
        factor = moves * (samples - staying) / np.maximum((moves - staying) * samples, 1e-100)
        groups["behaviour"]["dwell_time"] = groups["behaviour"]["dwell_time"] * factor
    if "diagnostics" in groups:
        labels = groups["diagnostics"]["label"].to_numpy().tolist()
        groups["diagnostics"] = groups["diagnostics"].drop_vars("label").assign_attrs(labels=labels, limit=math.inf)
        modes, units = groups["fit"].sizes["mode"], groups["coordinates"].sizes.get("member", 1)
        groups["counts"] = xr.Dataset(
            {"counts": (("path", "unit", "origin", "mode"), np.empty((0, units, 1 + modes, modes)))}
        )
    if document.kind == "posterior":
        weights = np.full(len(groups["coordinates"]) - 1, np.nan)
        groups["coordinates"] = groups["coordinates"].assign(rival_weights=("rival", weights)).assign_attrs(units=None)
    if document.kind == "population":
        _population_from_1(groups)
    if document.kind == "operatorposterior":
        document.kind, keys = "operator_posterior", ("chains", "who", "notes", "unidentified")
        facts = dict(zip(keys, groups["coordinates"].attrs["facts"], strict=True))
        notes = [{"code": "unknown", "text": text} for text in facts["notes"]]
        groups["coordinates"].attrs = facts | unknown | {"notes": notes, "failed": []}


_STEPS: list[Callable[[Document], None]] = [_from_1]
FORMAT = len(_STEPS) + 1


def migrate(document: Document) -> None:
    """Bring a document up to the newest format."""
    for step in _STEPS[document.version - 1 :]:
        step(document)
        document.version += 1
