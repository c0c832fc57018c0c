"""What moves a person between modes: the paper's Figure 3."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.special import softmax

from steersman.inference.decoding import decode
from steersman.inference.estimate import Estimate, checked_estimate
from steersman.models import checks
from steersman.models.runs import Runs
from steersman.plots.intervals import band_of, draw_band, draw_forest, parameter_intervals, summary_of
from steersman.plots.panels import Drawn, Panels, Target, title
from steersman.plots.style import MODE_COLOURS, PALE, Units, band_key, literal, mode_keys, mode_label, with_unit

_STEPS, _BINS = 80, 30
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

    The other terms are held at their means while in that mode, and a grey histogram shows where its samples lie. A
    model whose only context is discrete, or constant, needs no runs, and is drawn as points with intervals.

    Args:
        runs: They set the range of each term.
        context: A term, or several for a row each. The default is the one that moves the odds most.
        from_mode: Only this mode of origin.
        units: By term, such as `{"abs(lag(error, 2))": "rad"}`.
    """
    names = checked_estimate(fit).model.mode_names
    origins = list(range(len(names))) if from_mode is None else [fit.model.mode_index(from_mode)]
    tabular = all(block.terms == len(block.basis.anchors) for block in fit.layout.moves)
    if tabular and "transition" in fit.parameters.named and context is None:
        return _table(fit, origins, probability, ax)
    if runs is None:
        raise ValueError("give runs too, which set the range of the context")

    terms = list(fit.parameters.named["transition_weights"].coords["context"])
    values, leaving = _contexts(fit, runs, terms)
    means = leaving @ values.T / leaving.sum(axis=1, keepdims=True)
    if context is None:
        weights = _weights(fit, fit.points.mean(axis=0)[None])[0, origins]
        chosen = [int((np.nanstd(weights, axis=1).sum(axis=0) * values.std(axis=1)).argmax())]
    else:
        wanted = checks.labels([context] if isinstance(context, str) else context, "context")
        chosen = [checks.position(term, terms, "the context") for term in wanted]

    columns = len(origins) if len(chosen) > 1 or len(origins) <= 5 else 4
    size = (2.5 if len(origins) > 1 else 4.5, 2.4)
    panels = Panels(ax, len(chosen) * len(origins), columns, size=size, sharey=True)
    cells = [(term, origin) for term in chosen for origin in origins]
    for number, (axes, (term, origin)) in enumerate(zip(panels.axes, cells, strict=True)):
        low, high = np.quantile(values[term], [0.002, 0.998])
        x = np.linspace(*((low, high) if high > low else (low - 0.5, high + 0.5)), _STEPS)
        contexts = np.where(np.arange(len(terms)) == term, x[:, None], means[origin])
        band = band_of(fit, partial(_chances, fit, origin, contexts), probability, draws)
        counts, edges = np.histogram(values[term], _BINS, (x[0], x[-1]), weights=leaving[origin])
        axes.stairs(0.25 * counts / counts.max(), edges, fill=True, color=PALE, zorder=0)
        for mode in np.flatnonzero(fit.model.allowed[origin]):
            draw_band(axes, x, band[..., mode], MODE_COLOURS[mode])
        axes.set(xlim=(x[0], x[-1]), ylim=(0, 1.02), xlabel=with_unit(terms[term], units, 28))
        axes.locator_params(axis="x", nbins=4)
        if number < len(origins):
            title(axes, f"From {mode_label(names[origin], 20)}")
        if number % panels.columns == 0:
            axes.set_ylabel("P(next mode)")
    samples = band_key("samples", PALE)
    samples.set_alpha(1.0)
    return panels.finish([*mode_keys(names), band_key(f"{probability:.0%} interval"), samples])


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


def _weights(fit: Estimate, points: np.ndarray) -> np.ndarray:
    return fit.parameters.named["transition_weights"].value(fit.layout.natural(points))


def _chances(fit: Estimate, origin: int, contexts: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Of each destination, as (draw, context, mode)."""
    logits = contexts @ _weights(fit, points)[:, origin].swapaxes(1, 2)
    return softmax(np.where(fit.model.allowed[origin], logits, -np.inf), axis=-1)


def _table(fit: Estimate, origins: list[int], probability: float, ax: Target) -> Drawn:
    names, table = fit.model.mode_names, parameter_intervals(fit, summary_of(fit, probability), "transition")
    if "input" not in table.dims:
        table = table.expand_dims(input=[""])
    labels = [literal(value, 20) for value in table["input"].to_numpy()]
    height = max(1.4, len(labels) * (0.2 + 0.12 * len(names)))
    panels = Panels(ax, len(origins), 4, size=(2.7, height), margin=(1.3, 1.2), sharey=True)
    for axes, origin in zip(panels.axes, origins, strict=True):
        draw_forest(axes, labels, table.isel(from_mode=origin).to_numpy())
        axes.set(xlim=(-0.03, 1.03), xlabel=f"P(next mode), {probability:.0%} interval")
        title(axes, f"From {mode_label(names[origin], 20)}")
    inputs = [term for term in dict.fromkeys(fit.layout.moves[0].columns.terms) if term != "1"]
    panels.axes[0].set_ylabel(literal(", ".join(inputs), 22))
    return panels.finish(mode_keys(names, points=True))
