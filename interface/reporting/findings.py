"""The opening of a report: what was found, and whether to believe it, in plain sentences."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from steersman.inference.measures.verdict import outside, too_many_outside
from steersman.inference.selection.ranking import NEGLIGIBLE
from steersman.models.data.runs import brief_list
from steersman.reporting.analysis import Analysis
from steersman.reporting.blocks import counted, interval, number, spread
from steersman.reporting.plan import EVERYONE

type Tables = Mapping[str, pd.DataFrame]

# Long recordings make any fault significant, so residuals are judged by its size as well.
_RESIDUAL_LEVEL, _CORRELATED, _SPREAD = 0.002, 0.1, (0.8, 1.25)
_MODE_DOUBTS = {
    ("filtered",): "The control was low-pass filtered after recording for {}, so the gains are left empty.",
    ("modes_are_people",): "The modes of {} are people, not states that a person moves between.",
    ("not_identified", "misnamed_modes", "unused_mode", "indistinct_modes"): (
        "Some modes are unused, alike or not identified for {}; see the notes beside the estimates."
    ),
}
_percent = "{:.0%}".format


@dataclass(frozen=True)
class Check:
    """One reason to trust the findings, or not to."""

    name: str
    passed: bool
    text: str


def findings(analysis: Analysis, tables: Tables) -> dict[str, str]:
    """A sentence or two on each topic that the study can speak to."""
    found = {
        "Model": _winner(analysis),
        "Modes": _modes(analysis),
        "Trust": _trust(analysis),
        "Differences": _differences(tables),
        "Identification": _identified(tables),
        "Closed loop": _flying(analysis, tables),
    }
    return {topic: text for topic, text in found.items() if text}


def checks(analysis: Analysis, tables: Tables) -> list[Check]:
    """Only checks that were made are listed, besides sampling, whose absence changes what the intervals mean."""
    made = [_complete(analysis), _search(tables), _sampler(analysis, tables), _sound_modes(analysis)]
    return list(filter(None, [*made, _ranking(analysis), _residuals(analysis, tables), _closed_loop(analysis, tables)]))


def verdict(made: list[Check]) -> str:
    doubts = [check.name.lower() for check in made if not check.passed]
    if not doubts:
        return f"All {len(made)} checks passed, so the diagnostics give no reason to doubt these findings."
    return f"Read these findings with care: {len(doubts)} of {len(made)} checks raised a doubt ({', '.join(doubts)})."


def _two_digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 9.95 else f"{value:#.2g}"


def _winner(analysis: Analysis) -> str:
    if analysis.comparison is None:
        return f"The model has {counted(analysis.model.mode_count, 'mode')}, and was not compared with any other."
    table = analysis.comparison.table.dropna(subset="elpd")
    best = table.index[0]
    if len(table) == 1:
        return f"Only “{best}” could be scored on held-out data."

    def lead(name: str) -> str:
        return f"{_two_digits(-table.at[name, 'elpd_diff'])} ± {_two_digits(table.at[name, 'dse'])} nats"

    second = table.iloc[1]
    clear = -second["elpd_diff"] > max(NEGLIGIBLE, 2 * second["dse"])
    text = f"Of {len(table)} models, “{best}” predicts held-out data best. It leads “{second.name}” by "
    text += f"{lead(second.name)}, which is {'a clear lead' if clear else 'too little to separate them'}"
    single = [name for name in table.index[2:] if analysis.plan.candidates[name].mode_count == 1]
    text += f", and “{single[0]}” by {lead(single[0])}." if single else "."
    if analysis.chosen != best:
        why = "which was chosen beforehand" if analysis.plan.given else "the simplest within noise of the best"
        text += f" This report describes “{analysis.chosen}”, {why}."
    return text


def of_modes(analysis: Analysis, parameter: str) -> pd.DataFrame:
    """One estimate for each operator (row) and mode (column)."""
    modes = analysis.model.mode_names
    labels = [f"{parameter}[{mode}]" for mode in modes]
    rows = [summary["estimate"].reindex(labels).to_numpy() for summary in analysis.summaries.values()]
    return pd.DataFrame(rows, pd.Index(list(analysis.summaries), name="operator"), list(modes))


def _modes(analysis: Analysis) -> str:
    shares, stays, noise = (of_modes(analysis, name) for name in ("time_in_mode", "dwell_time", "noise"))
    if analysis.model.mode_count == 1 or shares.isna().all(axis=None):
        return ""
    unit = "trials" if analysis.first.dt is None else "s"
    parts = [
        f"{f'“{mode}”' if isinstance(mode, str) else f'mode {mode}'} takes {spread(shares[mode], _percent)} of the time"
        + (f", in stays of {spread(stays[mode], _two_digits)} {unit}" if stays[mode].notna().any() else "")
        for mode in shares
    ]
    text = ("Across operators, " if len(shares) > 1 else "On average, ") + "; ".join(parts) + "."
    if noise.notna().all(axis=None):
        ratios = spread(noise.max(axis=1) / noise.min(axis=1), _two_digits)
        text += f" The noisiest mode has {ratios} times the quietest's noise."
    return text


def _trust(analysis: Analysis) -> str:
    model = analysis.model
    if analysis.trust is None or model.ranked_by is None or model.mode_count == 1:
        return ""
    (response, trusting), first, last = model.ranked_by, model.mode_names[0], model.mode_names[-1]
    named = analysis.trust.named
    if any(table["estimate"].isna().any() for table in named.values()):
        return "These data cannot identify all of the trust tables, so they are not safe to plan with."
    seen = named["observation"]["estimate"]
    seen = seen[seen.index.get_level_values("response").isin([trusting, str(trusting)])]
    high, low = (spread(seen.xs(mode, level="mode"), _percent) for mode in (first, last))
    start = interval(*named["initial"].iloc[0][["estimate", "lower", "upper"]])
    kept = named["transition"].xs((first, first), level=("from_mode", "to_mode"))
    stays = [
        interval(row.estimate, row.lower, row.upper) + f" after outcome {row.Index}" * (len(kept) > 1)
        for row in kept.itertuples()
    ]
    return (
        f"The chance of {response} = {trusting} is {high} in “{first}” and {low} in “{last}”"
        f"{', depending on the action' * (len(seen) > model.mode_count)}. "
        f"People start in “{first}” with probability {start}, and stay there with probability {brief_list(stays, 4)}."
    )


def own_leads(scores: pd.DataFrame) -> pd.DataFrame:
    """From `cross_scores`: whose model, of the others', best predicts each operator, and how far their own leads it."""
    rows = {
        name: (row.drop(name).idxmax(), row[name] - row.drop(name).max()) for name, row in scores.dropna().iterrows()
    }
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="operator"), ["most like", "lead"])


def _differences(tables: Tables) -> str:
    parts = []
    if "tracking" in tables and tables["tracking"]["operator"].nunique() > 1:
        means = tables["tracking"].groupby(["axis", "operator"], observed=True)["rms_error"].mean().dropna()
        ranges = [
            f"from {number(own.min())} ({own.idxmin()[1]}) to {number(own.max())} ({own.idxmax()[1]})"
            + f" on axis {axis}" * bool(axis)
            for axis, own in means.groupby("axis")
        ]
        parts += [f"Operators' RMS errors range {', and '.join(ranges)}."] * bool(ranges)
    if "cross_scores" in tables and len(leads := own_leads(tables["cross_scores"])["lead"]):
        parts.append(
            f"For {(leads > 0).sum()} of {counted(len(leads), 'operator')}, their own model predicts their held-out "
            f"runs better than anyone else's; the median lead is {number(leads.median())} nats a sample."
        )
    return " ".join(parts)


def _identified(tables: Tables) -> str:
    if "confusion" not in tables:
        return ""
    counts = tables["confusion"]
    right, runs = sum(counts.at[name, name] for name in counts.index), len(tables["classified"])
    return (
        f"{right} of {counted(runs, 'held-out run')} ({right / runs:.0%}) went to the right operator. "
        f"Guessing among the {counts.shape[1]} would get {1 / counts.shape[1]:.0%}."
    )


def error_ratios(tables: Tables) -> pd.Series:
    """Simulated over recorded RMS error, by operator and any axis."""
    errors = tables["closed_loop"].xs("rms_error", level="measure")
    return errors["simulated"] / errors["person"]


def placings(tables: Tables) -> pd.DataFrame:
    """For each closed-loop measure, how many recorded values lie `below`, `within` and `above` their bounds."""
    rows = tables["closed_loop"].dropna(subset=["person", "lower", "upper"])
    below, above = rows["person"] < rows["lower"], rows["person"] > rows["upper"]
    sides = pd.DataFrame({"below": below, "within": ~(below | above), "above": above})
    return sides.groupby("measure", sort=False).sum()


def _flying(analysis: Analysis, tables: Tables) -> str:
    if not analysis.loops:
        return ""
    counts = placings(tables).sum()
    return (
        f"Flying the plant alone, the fitted model has {spread(error_ratios(tables), '{:.2f}'.format)} times its "
        f"operator's RMS error. {counts['within']} of {counts.sum()} measures lie within the simulations' "
        f"90% bounds, where a right model would have about {0.9 * counts.sum():.0f}."
    )


def _check(name: str, doubts: list[str], otherwise: str) -> Check:
    return Check(name, not doubts, " ".join(doubts) or otherwise)


def _flagged(flags: pd.Series, text: str) -> list[str]:
    """The text, with `{}` replaced by the operators who are flagged; nothing if none is."""
    names = flags.index.get_level_values(0)[flags.to_numpy(dtype=bool)].unique()
    return [text.format("the pooled fit" if list(names) == [EVERYONE] else brief_list(names, 6))] if len(names) else []


def _complete(analysis: Analysis) -> Check:
    return _check("Completeness", analysis.failures, "Every operator was fitted, and every stage finished.")


def _search(tables: Tables) -> Check:
    facts = tables["diagnostics"]
    doubts = _flagged(~facts["converged"], "The fit did not converge for {}.")
    lone = (facts["best_found"] == 1) & (facts["starts"] > 1)
    doubts += _flagged(lone, "Only one start reached the best optimum for {}, so a better one may exist.")
    return _check(
        "Optimum", doubts, f"Every fit converged, and {spread(facts['best_found'])} starts reached its best optimum."
    )


def _sampler(analysis: Analysis, tables: Tables) -> Check:
    facts = tables["diagnostics"]
    if "r_hat" not in facts:
        text = (
            "No posterior was sampled. Intervals come from the curvature at the optimum, and are rough for rare modes."
        )
        return Check("Sampling", False, text)
    failed = [each.diagnostics is not None and not each.diagnostics.ok for each in analysis.estimates.values()]
    fewest = facts[["ess_bulk", "ess_tail"]].min(axis=None)
    figures = (
        f"R-hat is at most {facts['r_hat'].max():.3f}, with at least {fewest:,.0f} effective draws "
        f"and {counted(int(facts['divergences'].sum()), 'divergence')}."
    )
    doubts = _flagged(
        pd.Series(failed, facts.index), "The chains failed a check for {}, whose intervals are rough. " + figures
    )
    return _check("Sampling", doubts, f"The chains agree. {figures}")


def _sound_modes(analysis: Analysis) -> Check:
    codes = [{note.code for note in fit.notes} for fit in analysis.fits.values()]
    names, doubts = list(analysis.fits), []
    for kinds, text in _MODE_DOUBTS.items():
        doubts += _flagged(pd.Series([not found.isdisjoint(kinds) for found in codes], names), text)
    doubts += _flagged(
        pd.Series([len(each.rivals) > 0 for each in analysis.estimates.values()], names),
        "Another optimum is nearly as good for {}, so the modes have more than one reading.",
    )
    return _check("Modes", doubts, "Every mode is used, distinct and identified, and has one reading.")


def _ranking(analysis: Analysis) -> Check | None:
    if analysis.comparison is None:
        return None
    table = analysis.comparison.table
    doubts = [f"“{name}”: {trouble}." for name, trouble in table["diag_elpd"].items() if trouble]
    own = table.loc[analysis.chosen]
    if -own["elpd_diff"] > max(NEGLIGIBLE, 2 * own["dse"]):
        doubts.append(f"“{table.index[0]}” predicts clearly better than the model that is described.")
    elif table.index[0] == analysis.chosen == max(table.index, key=lambda name: table["parameters"].fillna(0)[name]):
        doubts.append("The winner is the largest model tried, so a larger one may do better still.")
    return _check("Model choice", doubts, "No candidate predicts clearly better than the model that is described.")


def _residuals(analysis: Analysis, tables: Tables) -> Check | None:
    if "residuals" not in tables:
        return None
    rows = tables["residuals"]
    correlated = (rows["p_autocorrelation"] < _RESIDUAL_LEVEL) & (rows["autocorrelation"].abs() > _CORRELATED)
    scaled = (rows["p_sd"] < _RESIDUAL_LEVEL) & ~rows["sd"].between(*_SPREAD)
    doubts = _flagged(correlated, "Residuals predict later ones for {}, so those intervals may be too narrow.")
    doubts += _flagged(scaled, "Predictions are too confident or too vague for {}.")
    kind = "Held-out" if len(analysis.held_out) == len(analysis.estimates) else "In-sample"
    largest = np.abs(rows["autocorrelation"]).max()
    text = f"{kind} residuals have a standard deviation of {spread(rows['sd'], '{:.2f}'.format)} (ideally 1)"
    return _check("Residuals", doubts, f"{text}, and no autocorrelation above {largest:.2f}.")


def _closed_loop(analysis: Analysis, tables: Tables) -> Check | None:
    if not analysis.loops:
        return None
    diverged = pd.Series({name: check.diverged for name, check in analysis.loops.items()})
    raised = pd.DataFrame([dict.fromkeys(check.doubts, 1) for check in analysis.loops.values()], diverged.index)
    doubts = [text for doubt in raised for text in _flagged(raised[doubt].notna(), f"{doubt.text} for {{}}.")]
    first, missed = next(iter(analysis.loops.values())), outside(tables["closed_loop"])
    if too_many_outside(tables["closed_loop"], first.replicates, first.probability):
        doubts.append(f"In all, {missed.sum()} of {len(missed)} measures lie outside their bounds.")
    lost = f"at most {diverged.max():.1%} of an operator's simulated runs" if diverged.any() else "no simulated run"
    return _check("Closed loop", doubts, f"Each model flies like its operator, and {lost} diverged.")
