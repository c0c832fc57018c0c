"""What a report will do with a study: which models it tries, who is fitted together, and which runs are held out."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from steersman.inference.selection.folds import ENOUGH_ALONE, run_of_rows
from steersman.models.data.runs import Runs
from steersman.models.model import Model
from steersman.models.presets.controllers import controller, paper_controller

EVERYONE = "everyone"
_MOST_MODES = 4


@dataclass(frozen=True, eq=False)
class Plan:
    """The decisions that come before any fitting.

    Attributes:
        candidates: The models to compare, by name.
        given: The candidate to describe, or None to let the comparison choose.
        pooled: Whether one fit serves all the operators.
        training: What the comparison and the reported estimates learn from.
        earlier: Without a `split` column, the runs of further fits that have not seen `test`.
        test: The held-out runs, if there can be any.
    """

    runs: Runs
    candidates: dict[str, Model]
    given: str | None
    pooled: bool
    training: Runs
    earlier: Runs | None
    test: Runs | None


def make_plan(runs: Runs, model: Model | Mapping[str, Model] | None) -> Plan:
    """See `report` for the meaning of `model`."""
    candidates, given = _candidates(runs, model)
    training, test = _by_split(runs)
    brief = training.frame.groupby("operator", observed=True).size().median() < ENOUGH_ALONE
    pooled = len(training.operators) > 1 and (brief or any(each.ranked_by for each in candidates.values()))
    earlier = None
    if test is None and not pooled:
        earlier, test = _last_third(training)
    return Plan(runs, candidates, given, bool(pooled), training, earlier, test)


def _candidates(runs: Runs, model: Model | Mapping[str, Model] | None) -> tuple[dict[str, Model], str | None]:
    if isinstance(model, Model):
        counts = sorted({1, 2, model.mode_count - 1, model.mode_count, model.mode_count + 1} - {0})
        resized = {_modes(count): _with_modes(model, count) for count in counts}
        return {name: each for name, each in resized.items() if each}, _modes(model.mode_count)
    if model is None:
        if runs.dt is None:
            raise ValueError(
                "this is a table of trials, with no time, so it needs a model: --model trust with --response, --action "
                f"and --outcome (sm.trust_model), or a TOML file. Its columns are {', '.join(runs.frame.columns)}"
            )
        ours = {f"controller, {_modes(count)}": controller(count) for count in range(1, _MOST_MODES + 1)}
        # One more mode usually predicts a real person a little better, but its chains then seldom agree.
        return {**ours, "1998 model, 3 modes": paper_controller()}, f"controller, {_modes(controller().mode_count)}"
    if not (isinstance(model, Mapping) and model and all(isinstance(each, Model) for each in model.values())):
        raise ValueError(f"expected a model such as controller(), or models by name, not {type(model).__name__}")
    named = {str(name): each for name, each in model.items()}
    return named, next(iter(named)) if len(named) == 1 else None


def _modes(count: int) -> str:
    return f"{count} mode{'s' * (count > 1)}"


def _with_modes(model: Model, count: int) -> Model | None:
    """None if the model says something about particular modes, which another number of them could not keep."""
    if count == model.mode_count:
        return model
    if model.known or model.forbidden or isinstance(model.context, Mapping):
        return None
    try:
        return replace(model, modes=count)
    except ValueError:
        return None


def _by_split(runs: Runs) -> tuple[Runs, Runs | None]:
    if "split" not in runs.frame:
        return runs, None
    labels = runs.frame["split"].astype(str).str.lower()
    train, test = labels.isin(["train", "training"]).to_numpy(), labels.isin(["test", "testing"]).to_numpy()
    return (runs.rows(train), runs.rows(test)) if train.any() and test.any() else (runs, None)


def _last_third(runs: Runs) -> tuple[Runs | None, Runs | None]:
    """Each operator's earlier runs and the rest. An only run is an earlier one."""
    people = runs.keys.groupby("operator", sort=False, observed=True)
    count = people["run"].transform("size")
    late = ((people.cumcount(ascending=False) < np.maximum(count // 3, 1)) & (count > 1)).to_numpy()[run_of_rows(runs)]
    return (runs.rows(~late), runs.rows(late)) if late.any() else (None, None)
