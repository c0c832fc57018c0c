"""What a report will do with a study: which models it tries, who is fitted together, and which runs are held out."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from steersman.inference.selection.folds import Fold, last_runs_fold, marked_fold, too_brief_alone
from steersman.models.data.runs import Runs
from steersman.models.model import Model
from steersman.models.presets.controllers import controller, paper_controller
from steersman.storage.store import EVERYONE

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

    def groups(self, runs: Runs) -> dict[Any, Runs]:
        """Some of the study's runs, by the fit that serves them."""
        return {EVERYONE: runs} if self.pooled else runs.split()


def make_plan(runs: Runs, model: Model | Mapping[str, Model] | None) -> Plan:
    """See `report` for the meaning of `model`."""
    candidates, given = _candidates(runs, model)
    training, test = _parts(runs, marked_fold(runs))
    ranked = any(each.ranked_by for each in candidates.values())
    pooled = too_brief_alone(training) or (ranked and len(training.operators) > 1)
    earlier = None
    if test is None and not pooled and (fold := last_runs_fold(training)):
        earlier, test = _parts(training, fold)
    return Plan(runs, candidates, given, pooled, training, earlier, test)


def _parts(runs: Runs, fold: Fold | None) -> tuple[Runs, Runs | None]:
    return (runs, None) if fold is None else (runs.rows(fold.train), runs.rows(fold.test))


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
