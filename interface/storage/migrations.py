"""From each saved format to the next, so that the schemas need know only the newest.

A step works on plain values and arrays alone. It must not use the library's classes, which go on changing.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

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


def _from_1(document: Document) -> None:
    _encoding_from_1(document.facts["encoding"])
    groups = document.groups
    unknown: dict[str, Any] = {"filtered": [], "training": None}
    if "fit" in groups:
        groups["fit"].attrs = groups["fit"].attrs["facts"] | unknown
    if "behaviour" in groups:
        # Its stays ended with the runs. Those in the optimum's counts give the factor by which that shortened them.
        starts, switches = groups["fit"]["starts"].to_numpy(), groups["fit"]["switches"].to_numpy()
        samples, staying, moves = starts + switches.sum(axis=0), np.diag(switches), switches.sum(axis=1)
        factor = moves * (samples - staying) / np.maximum((moves - staying) * samples, 1e-100)
        groups["behaviour"]["dwell_time"] = groups["behaviour"]["dwell_time"] * factor
    if "diagnostics" in groups:
        labels = groups["diagnostics"]["label"].to_numpy().tolist()
        groups["diagnostics"] = groups["diagnostics"].drop_vars("label").assign_attrs(labels=labels)
    if document.kind == "operatorposterior":
        document.kind, keys = "operator_posterior", ("chains", "who", "notes", "unidentified")
        facts = dict(zip(keys, groups["coordinates"].attrs["facts"], strict=True))
        notes = [{"code": "unknown", "text": text} for text in facts["notes"]]
        groups["coordinates"].attrs = facts | unknown | {"notes": notes}


_STEPS: list[Callable[[Document], None]] = [_from_1]
FORMAT = len(_STEPS) + 1


def migrate(document: Document) -> None:
    """Bring a document up to the newest format."""
    for step in _STEPS[document.version - 1 :]:
        step(document)
        document.version += 1
