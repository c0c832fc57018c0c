"""What moves a person between modes: the paper's Figure 3."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from steersman.inference.decoding.batch import decode
from steersman.inference.results.estimate import Estimate, checked_estimate
from steersman.inference.results.moves import is_tabular
from steersman.models import limits
from steersman.models.data.runs import Runs
from steersman.plots.intervals import draw_band, draw_forest, parameter_intervals
from steersman.plots.panels import Drawn, Panels, Target, title
from steersman.plots.style import (
    GREY,
    MODE_COLOURS,
    Units,
    band_key,
    chosen,
    literal,
    mode_keys,
    mode_label,
    tick_labels,
    with_unit,
)

_STEPS, _BINS = 80, 30
_MOST_VALUES = 5 * 10**7
_STRIP = 0.13  # the height of the histogram beneath the probabilities
_WEIGHING_DRAWS = 10  # Where the data lie needs no precision.


def plot_transitions(
    fit: Estimate,
    runs: Runs | None = None,
    *,
    context: Sequence[str] | str | None = None,
    from_mode: object = None,
    probability: float = 0.9,
    draws: int = 400,
    units: Units = None,
    ax: Target = None,
) -> Drawn:
    """The probability of each next mode against a context term, with a panel for each mode of origin.

    Each panel spans the bulk of that mode's samples, shown in a histogram, and holds the other terms at their means
    there. A model whose only context is discrete, or constant, needs no runs, and is drawn as points with intervals.

    Args:
        runs: They set the range of each term.
        context: A term, or several for a row each. The default is the one that moves the odds most.
        from_mode: Only this mode of origin.
        units: By term, such as `{"abs(lag(error, 2))": "rad"}`.
    """
    names = checked_estimate(fit).model.mode_names
    origins = list(range(len(names))) if from_mode is None else [fit.model.mode_index(from_mode)]
    if is_tabular(fit.layout) and "transition" in fit.parameters.named and context is None:
        return _table(fit, origins, probability, ax)
    if runs is None:
        raise ValueError("give runs too, which set the range of the context")

    terms = list(fit.parameters.named["transition_weights"].coords["context"])
    values, leaving = _contexts(fit, runs, terms)
    means = leaving @ values.T / leaving.sum(axis=1, keepdims=True)
    points = fit.plausible_points(draws)
    limits.check("draws", len(points) - 1, _MOST_VALUES // (len(names) * max(_STEPS, len(names) * len(terms))))
    drawn = fit.parameters.arrays(points)["transition_weights"]
    if context is None:
        weights = drawn.mean(axis=0)[origins]
        spreads = np.sqrt([np.average((values.T - means[k]) ** 2, axis=0, weights=leaving[k]) for k in origins])
        shown = [int((leaving[origins].sum(axis=1) @ (np.nanstd(weights, axis=1) * spreads)).argmax())]
    else:
        shown = [terms.index(term) for term in chosen(context, terms, "context")]

    columns = len(origins) if len(shown) > 1 or len(origins) <= 5 else 4
    size = (2.5 if len(origins) > 1 else 4.5, 2.7)
    panels = Panels(ax, len(shown) * len(origins), columns, size=size, sharey=True)
    cells = [(term, origin) for term in shown for origin in origins]
    for number, (axes, (term, origin)) in enumerate(zip(panels.axes, cells, strict=True)):
        x = np.linspace(*_bulk(values[term], leaving[origin]), _STEPS)
        contexts = np.where(np.arange(len(terms)) == term, x[:, None], means[origin])
        band = fit.band(_chances(fit, origin, contexts, drawn), probability)
        counts, edges = np.histogram(values[term], _BINS, (x[0], x[-1]), weights=leaving[origin])
        axes.stairs(_STRIP * (0.85 * counts / counts.max() - 1), edges, baseline=-_STRIP, fill=True, color=GREY)
        axes.axhline(0, color=GREY, linewidth=0.5)
        own = (
            entry
            for entry in fit.entries
            if entry.name == "transition_weights" and entry.cell[::2] == (names[origin], terms[term])
        )
        if reason := max(map(fit.why_empty, own)):
            axes.text(0.5, 0.55, reason, transform=axes.transAxes, ha="center", fontsize="x-small")
        for mode in () if reason else np.flatnonzero(fit.model.allowed[origin]):
            draw_band(axes, x, band[..., mode], MODE_COLOURS[mode])
        axes.set(
            xlim=(x[0], x[-1]),
            ylim=(-_STRIP, 1.02),
            yticks=np.linspace(0, 1, 6),
            xlabel=with_unit(terms[term], units, 28),
        )
        axes.locator_params(axis="x", nbins=4)
        if number < len(origins):
            title(axes, f"From {mode_label(names[origin], 20)}")
        if number % panels.columns == 0:
            axes.set_ylabel("P(next mode)")
    return panels.finish([*mode_keys(names), band_key(f"{probability:.0%} interval"), band_key("samples", GREY, 1.0)])


def _contexts(fit: Estimate, runs: Runs, terms: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """At each move: the terms, as (term, move), and the probability of each origin, as (mode, move)."""
    switches = decode(fit, runs, only="switches", draws=_WEIGHING_DRAWS)["switches"].to_numpy()
    design, moves = fit.encoding.designer.design(fit.encoding.conform(runs)), fit.layout.moves
    if design.restart.all():
        raise ValueError("the runs hold no two scored samples in a row, so they show no context")
    outputs = {term: row for each in moves for term, row in zip(each.columns.labels, each.columns.outputs, strict=True)}
    values = design.terms[np.ix_([outputs[term] for term in terms], design.rows[~design.restart])]
    # A mode that these runs never visit weighs every sample alike.
    return values, switches[~design.restart].sum(axis=2).T + 1e-12


def _bulk(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The central 99% of the values, less any far outliers, such as an error's rate at a step in the reference."""
    least, low, high, most = np.quantile(values, [0.005, 0.1, 0.9, 0.995], weights=weights, method="inverted_cdf")
    if high > low:
        return max(least, low - (high - low)), min(most, high + (high - low))
    return (least, most) if most > least else (least - 0.5, most + 0.5)


def _chances(fit: Estimate, origin: int, contexts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of each destination, as (draw, context, mode)."""
    logits = contexts @ weights[:, origin].swapaxes(1, 2)
    return softmax(np.where(fit.model.allowed[origin], logits, -np.inf), axis=-1)


def _table(fit: Estimate, origins: list[int], probability: float, ax: Target) -> Drawn:
    names, table = fit.model.mode_names, parameter_intervals(fit.individual, "transition", probability)
    if "input" not in table.dims:
        table = table.expand_dims(input=[""])
    labels = tick_labels(table["input"].to_numpy())
    height = max(1.4, len(labels) * (0.2 + 0.12 * len(names)))
    panels = Panels(ax, len(origins), 4, size=(2.7, height), margin=(1.3, 1.2), sharey=True)
    for axes, origin in zip(panels.axes, origins, strict=True):
        own = table.isel(from_mode=origin)
        draw_forest(axes, labels, own.to_numpy(), np.atleast_2d(own["note"].to_numpy()))
        axes.set(xlim=(-0.03, 1.03), xlabel=f"P(next mode), {probability:.0%} interval")
        title(axes, f"From {mode_label(names[origin], 20)}")
    inputs = [term for term in dict.fromkeys(fit.layout.moves[0].columns.terms) if term != "1"]
    panels.axes[0].set_ylabel(literal(", ".join(inputs), 22))
    return panels.finish(mode_keys(names, points=True))
