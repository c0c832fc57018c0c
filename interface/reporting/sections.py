"""The body of a report, a section for each question."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

import steersman as sm
from steersman.inference.results.display import by_mode, parameter_words
from steersman.inference.results.entries import Entry
from steersman.models.data.runs import Runs, brief_list
from steersman.plots.closed_loop import MEASURES
from steersman.plots.signals import one_run
from steersman.plots.style import Units
from steersman.reporting.analysis import Analysis
from steersman.reporting.blocks import Block, Section, Text, interval, notes, picture, table
from steersman.reporting.findings import Tables, error_ratios, of_modes, own_leads, placings
from steersman.reporting.plan import EVERYONE

_FULLY_DRAWN = 8  # operators; in a larger study each gets one figure, or the page would be too long to read
_MOST_ROWS = 20
_SHOWN_SAMPLES = 400
_INTERVAL = ["estimate", "lower", "upper", "note"]


def sections(analysis: Analysis, tables: Tables, found: Mapping[str, str], units: Units) -> list[Section]:
    """Those that this study has anything to say in. `found` holds the findings, which open their sections."""
    parts = {
        "The data": _data(analysis, tables, units),
        "Which model": _comparison(analysis, found),
        "Trust tables": _trust(analysis, found),
        "Modes and gains" if analysis.first.encoding.linear else "Modes": _estimates(analysis, units),
        "How operators differ": _differences(analysis, tables, found, units),
        "Who made each run": _identification(analysis, tables, found),
        "Closed loop": _closed_loop(analysis, tables, found, units),
        "Diagnostics": _diagnostics(analysis, tables),
    }
    return [Section(title, blocks) for title, blocks in parts.items() if blocks]


def _opening(found: Mapping[str, str], topic: str) -> list[Block]:
    return [Text(found[topic])] if topic in found else []


def _span(runs: Runs) -> tuple[float, float] | None:
    """As much of the first run as can be read across a page."""
    if runs.dt is None:
        return 1, _SHOWN_SAMPLES
    start = float(runs.frame["time"].iloc[0])
    return start, start + _SHOWN_SAMPLES * runs.dt


def _data(analysis: Analysis, tables: Tables, units: Units) -> list[Block]:
    plan = analysis.plan
    size, *details = plan.runs.describe().split("\n")
    if plan.earlier is not None:
        held = (
            "The estimates use every run. For identification and the checks, each operator was fitted again without "
            "the last third of their runs, which were then held out."
        )
    elif plan.test is not None:
        held = "Models were compared and fitted on the runs whose split is “train”. The “test” runs were held out."
    else:
        held = "The estimates use all the data. Only the comparison of models holds any out."
    blocks: list[Block] = [Text(f"{size}. {held}"), *(Text(line, "detail") for line in details)]
    if plan.pooled:
        blocks.append(Text("One model is fitted to everyone together, so nothing here tells operators apart."))
    elif len(plan.runs.operators) > 1:
        people = tables["runs"].groupby("operator", sort=False, observed=True)
        sizes = people.sum().rename(columns={"held_out": "held out"})
        sizes.insert(0, "runs", people.size())
        blocks.append(table(sizes, "Each operator's runs, and how their samples were used.", "runs"))
    if plan.runs.dt is not None:
        run = one_run(plan.runs, None, None)
        blocks.append(picture("The start of the first run.", sm.plot_recording, run, span=_span(run), units=units))
    return blocks


def _comparison(analysis: Analysis, found: Mapping[str, str]) -> list[Block]:
    if (comparison := analysis.comparison) is None:
        return []
    ranks = comparison.table
    columns = {
        "from the best": ranks["elpd_diff"],
        "s.e.": ranks["dse"],
        "held-out log density": ranks["elpd"],
        "a sample": ranks["elpd"] / ranks["samples"],
        "weight": ranks["weight"].map("{:.2f}".format, na_action="ignore"),
        "parameters": ranks["parameters"].map("{:.0f}".format, na_action="ignore"),
    }
    method = "Scores are one-step predictive log densities, in nats; higher is better, and ± is one standard error."
    if analysis.settings.method in ("laplace", "point"):
        method += " Predictions were not averaged over sampled posteriors, which tends to penalise larger models."
    caption = "The candidates, best first. Weights are those of the mixture that predicts best, not probabilities."
    blocks: list[Block] = [*_opening(found, "Model"), Text(f"{comparison.headline} {method}"), *notes(comparison.notes)]
    blocks.append(table(pd.DataFrame(columns), caption, "comparison"))
    totals = comparison.by("operator").dropna(how="all")
    if not analysis.plan.pooled and len(totals) > 1:
        wins = [f"“{name}” for {count}" for name, count in totals.idxmax(axis=1).value_counts().items()]
        blocks.append(Text(f"Taken one at a time, the best model is {', '.join(wins)} of the {len(totals)} operators."))
    return [*blocks, picture("How far each model lies behind the best.", sm.plot_comparison, comparison)]


def _trust(analysis: Analysis, found: Mapping[str, str]) -> list[Block]:
    if analysis.trust is None:
        return []
    captions = {
        "initial": "The probability of each mode in the first trial, with 90% intervals.",
        "transition": "The probability of each mode (column) in the next trial, after each outcome.",
        "observation": "The probability of each response (column), for each action and mode.",
    }
    blocks = [*_opening(found, "Trust"), *notes(analysis.trust.notes)]
    for name, rows in analysis.trust.named.items():
        cells = pd.Series([interval(*row) for row in rows[_INTERVAL].to_numpy()], rows.index, name="probability")
        shown = cells.to_frame() if cells.index.nlevels == 1 else cells.unstack(sort=False)
        if name == "observation":
            shown = shown.add_prefix(f"{analysis.model.responses[0]} = ")
        blocks.append(table(shown, captions[name], name))
    if analysis.forecast is not None:
        blocks.append(Text("Each person's chance of intervening in their next trial is in tables/forecast.csv."))
    return blocks


def _estimates(analysis: Analysis, units: Units) -> list[Block]:
    text = "Each cell is an estimate with its 90% interval."
    if analysis.first.encoding.linear:
        text += (
            " In each mode, the response is the sum of the terms times their gains, plus noise; lag(x, n) is x, n"
            " samples earlier. Static gains and poles describe a law if its mode were held. A pole radius above 1 is"
            " unstable, which a brief mode may well be, and a law that “integrates”"
            " has no finite static gain."
        )
    unit = "trials" if analysis.first.dt is None else "seconds"
    text += f" Dwell times are mean stays, in {unit}; a move's chance is its average over the fitted runs."
    if len(analysis.estimates) > 1:
        text += (
            " Each operator is fitted alone. Modes are numbered by rising noise, or by their laws where that is close."
        )
    training = {EVERYONE: analysis.plan.training} if analysis.plan.pooled else analysis.plan.training.split()
    people = {name: _operator(analysis, name, training[name], units) for name in analysis.estimates}
    if len(people) == 1:
        return [Text(text), *next(iter(people.values()))]
    return [Text(text), *(Section(f"Operator {name}", blocks) for name, blocks in people.items())]


def _operator(analysis: Analysis, name: Any, runs: Runs, units: Units) -> list[Block]:
    estimate = analysis.estimates[name]
    elsewhere = () if analysis.trust is None else analysis.trust.named  # These have a section of their own.
    cells = by_mode(
        estimate,
        lambda value, _, *rest: interval(value, *rest),
        lambda row: None if row.name in elsewhere else _parameter(row),
    )
    cells = cells.rename(columns=lambda mode: mode if isinstance(mode, str) else f"mode {mode}")
    blocks = [Text(estimate.headline, "detail"), *notes(estimate.notes if analysis.trust is None else [])]
    blocks.append(table(cells, f"The estimates for {name}.", "parameters"))
    switching, run = analysis.model.mode_count > 1, one_run(runs, None, None)
    if switching and estimate.dt is None and len(runs) > 1:
        blocks.append(picture("The probability of each mode over the trials.", sm.plot_trust, estimate, runs))
    if switching:
        caption = f"The modes through the start of one run, by {run.operators[0]}."
        signals = None if len(analysis.estimates) <= _FULLY_DRAWN else estimate.model.responses[0]
        blocks.append(
            picture(caption, sm.plot_segmentation, estimate, run, signals=signals, span=_span(run), units=units)
        )
    if len(analysis.estimates) == 1:
        blocks.append(picture("The estimates, with 90% intervals.", sm.plot_gains, estimate, units=units))
        if any(entry.name == "static_gain" for entry in estimate.table()["entry"]) and estimate.dt is not None:
            caption = "Each mode's frequency response, if that mode were held."
            blocks.append(picture(caption, sm.plot_frequency_response, estimate))
        if switching:
            caption = "Each mode's share of the time and mean stay, and the chance of each switch in one step."
            blocks.append(picture(caption, sm.plot_modes, estimate))
    if switching and len(analysis.estimates) <= _FULLY_DRAWN:
        caption = f"What moves {name} between modes: the chance of each next mode, with 90% intervals."
        blocks.append(picture(caption, sm.plot_transitions, estimate, runs, units=units))
    return blocks


def _parameter(row: Entry) -> str:
    """Such as `gain: lag(error, 2)`."""
    name, rest = parameter_words(row.name), ", ".join(str(value) for dim, value in row.coords.items() if dim != "pole")
    return f"{name}: {'constant' if rest == '1' and row.name == 'gains' else rest}" if rest else name


def _differences(analysis: Analysis, tables: Tables, found: Mapping[str, str], units: Units) -> list[Block]:
    if len(analysis.estimates) < 2:
        return []
    blocks = _opening(found, "Differences")
    if analysis.tracking is not None:
        keys = ["operator", "axis"] if analysis.tracking["axis"].nunique() > 1 else ["operator"]
        words = {"rms_error": "RMS error", "control_effort": "control s.d.", "still_share": "share of time still"}
        words["reversal_rate"] = "reversals a second"
        means = analysis.tracking.groupby(keys, sort=False, observed=True)[list(words)].mean().rename(columns=words)
        blocks.append(table(means, "How each operator tracked, averaged over all their runs.", "tracking"))
    habits = of_modes(analysis, "time_in_mode").map("{:.0%}".format, na_action="ignore").add_prefix("time in mode ")
    caption = "Each operator's use of their modes."
    if "cross_scores" in tables:
        leads = own_leads(tables["cross_scores"]).astype({"most like": str})
        habits = habits.join(leads.rename(columns={"lead": "own model's lead"}))
        caption += " “Most like” is whose model, of the others', best predicts them; the lead is in nats a sample."
    blocks.append(table(habits, caption))
    caption = "Everyone's estimates, with 90% intervals."
    blocks.append(picture(caption, sm.plot_gains, analysis.estimates, units=units))
    if "cross_scores" in tables:
        caption = "How well each operator's model (column) predicts each operator's held-out runs (row)."
        blocks.append(picture(caption, sm.plot_cross_scores, tables["cross_scores"]))
    return blocks


def _identification(analysis: Analysis, tables: Tables, found: Mapping[str, str]) -> list[Block]:
    if len(analysis.estimates) < 2:
        return []
    if "confusion" not in tables:
        return [Text("Identification needs held-out runs: a split column, or at least two runs by an operator.")]
    method = "Each held-out run goes to the operator whose model predicts it best. No model was fitted to these runs."
    blocks = [*_opening(found, "Identification"), Text(method)]
    blocks.append(picture("Held-out runs, by who made them and who got them.", sm.plot_confusion, tables["confusion"]))
    answers = tables["classified"].iloc[:, :3].astype(object)
    wrong = answers[answers["operator"] != answers["predicted"]].set_index(["operator", "run"])
    if 0 < len(wrong) <= _MOST_ROWS:
        given = wrong["predicted"].map(str, na_action="ignore").fillna("too short to score").to_frame("given to")
        blocks.append(table(given, "The runs that were not identified.", "classified"))
    return blocks


def _closed_loop(analysis: Analysis, tables: Tables, found: Mapping[str, str], units: Units) -> list[Block]:
    if not analysis.loops:
        return []
    method = (
        "A model that predicts the next sample well may still fly badly. Each one controlled the plant "
        f"{analysis.settings.replicates} times on each of its operator's runs, with the recorded forcing. "
        f"Even under a right model, one measure in ten falls outside its bounds. {_checked_on(analysis)}"
    )
    errors = tables["closed_loop"].xs("rms_error", level="measure")
    columns = {
        "recorded": errors["person"],
        "simulated (90% bounds)": [interval(*row) for row in errors[["simulated", "lower", "upper"]].to_numpy()],
        "ratio": error_ratios(tables),
        "runs diverged": [f"{analysis.loops[name].diverged:.1%}" for name in errors.index.get_level_values(0)],
    }
    blocks = [*_opening(found, "Closed loop"), Text(method)]
    blocks.append(table(pd.DataFrame(columns), "RMS error, recorded and simulated.", "closed_loop"))
    if len(analysis.loops) > 1:
        caption = "How often each recorded measure lies below, within and above its simulations' bounds."
        blocks.append(
            table(placings(tables).rename(index={name: words for name, (words, _) in MEASURES.items()}), caption)
        )
    if len(analysis.loops) > _FULLY_DRAWN:
        return [*blocks, *(Text(f"{name}: {' '.join(each.notes)}", "detail") for name, each in analysis.loops.items())]
    for name, check in analysis.loops.items():
        own: list[Block] = [Text(" ".join(check.notes), "detail")]
        own.append(picture(f"Where {name} falls among the simulations.", sm.plot_closed_loop, check, units=units))
        if len(analysis.loops) == 1:
            caption = "The recorded responses and spectra, over the band of the simulations."
            own.append(picture(caption, sm.plot_closed_loop_curves, check, units=units))
        blocks += own if len(analysis.loops) == 1 else [Section(f"Operator {name}", own)]
    return blocks


def _checked_on(analysis: Analysis) -> str:
    seen = [name for name in analysis.estimates if name not in analysis.held_out]
    if not seen:
        return "The runs are held-out ones."
    whose = f"For {brief_list(seen)} the" if analysis.held_out else "The"
    return f"{whose} runs are those that were fitted, which flatters the model."


def _diagnostics(analysis: Analysis, tables: Tables) -> list[Block]:
    facts = tables["diagnostics"]
    shown = facts[["samples", "log_likelihood"]].set_axis(["samples scored", "log-likelihood"], axis=1)
    shown["starts at the best"] = [f"{row.best_found} of {row.starts}" for row in facts.itertuples()]
    caption = "The search for each optimum."
    if "r_hat" in facts:
        shown["R-hat"] = facts["r_hat"].map("{:.3f}".format, na_action="ignore")
        shown["effective draws"] = facts[["ess_bulk", "ess_tail"]].min(axis=1).map("{:,.0f}".format, na_action="ignore")
        shown["divergences"] = facts["divergences"].map("{:,.0f}".format, na_action="ignore")
        caption = "The search for each optimum, and the sampler's worst figures over all the parameters."
    blocks: list[Block] = [table(shown, caption, "diagnostics")]
    if "residuals" in tables:
        text = "Under the right model, one-step residuals are independent, with mean 0 and standard deviation 1."
        words = {"mean": "mean", "sd": "s.d.", "skew": "skew", "excess_kurtosis": "excess kurtosis"}
        words |= {"autocorrelation": "autocorrelation", "size_autocorrelation": "that of sizes"}
        moments = tables["residuals"][list(words)].rename(columns=words)
        moments = moments.map(lambda value: f"{value:z.2f}".replace("-", "−"), na_action="ignore")
        blocks.append(Text(f"{text} {_checked_on(analysis)}"))
        blocks.append(table(moments, "Residuals, with the strongest autocorrelation over ten lags.", "residuals"))
        name = tables["residuals"]["autocorrelation"].abs().fillna(0).idxmax()[0]
        caption = f"The residuals of {name}" + ", whose autocorrelation is the strongest" * (len(facts) > 1)
        blocks.append(picture(f"{caption}.", sm.plot_residuals, analysis.residuals[name]))
        blocks += [Text(note, "detail") for note in analysis.residuals[name].notes]
    return blocks
