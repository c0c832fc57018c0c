"""The modes as circles, and the moves between them as arrows."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle, FancyArrowPatch

from steersman.inference.decoding.batch import decode
from steersman.inference.results import stays
from steersman.inference.results.estimate import Estimate, checked_estimate
from steersman.models import checks
from steersman.models.data.runs import Runs
from steersman.plots.intervals import caveat
from steersman.plots.panels import Drawn, Panels, Target
from steersman.plots.style import INK, MODE_COLOURS, mode_label

_BEND = 0.16
_DRAWS = 50


def plot_modes(fit: Estimate, runs: Runs | None = None, *, least: float = 0.01, ax: Target = None) -> Drawn:
    """Each mode with its share of the time and its mean stay, and an arrow for the probability of each switch.

    These are averages over the contexts that occurred; `plot_transitions` shows how they depend on the context.

    Args:
        runs: Where to count. The default is the training runs.
        least: Rarer moves get no arrow.
    """
    names, least = checked_estimate(fit).model.mode_names, checks.positive(least, "least", or_zero=True)
    starts, switches, chances = _counts(fit, runs)
    shares, dwells, endless = (
        stays.time_shares(starts, switches),
        stays.dwell_times(chances, fit.dt),
        stays.never_left(switches),
    )

    count = len(names)
    angles = np.pi / 2 + np.pi / count * (1 - count % 2) - 2 * np.pi * np.arange(count) / count
    places = np.column_stack([np.cos(angles), np.sin(angles)]) * (count > 1) * max(1.0, 0.32 * count - 0.1)
    radius, reach = 0.42, np.array([places.min(axis=0) - 0.5, places.max(axis=0) + 0.5])
    width, height = 1.45 * np.ptp(reach, axis=0)
    panels = Panels(ax, size=(max(width, 4.3), height), margin=(0.2, 0.5))
    axes = panels.axes[0]
    circles, unit = [], "trials" if fit.dt is None else "s"
    for mode, (name, (x, y)) in enumerate(zip(names, places, strict=True)):
        colour = MODE_COLOURS[mode]
        circles.append(axes.add_patch(Circle((x, y), radius, facecolor=(colour, 0.18), edgecolor=colour, linewidth=2)))
        stay = np.format_float_positional(dwells[mode], 2, fractional=False, trim="-")
        facts = f"{shares[mode]:.0%} of the time" + ("\nnever left" if endless[mode] else f"\nstays {stay} {unit}") * (
            count > 1
        )
        facts = facts if fit.modes_identified else "not identified"
        label = mode_label(name, 12, 3)
        seam = y - 0.06 * label.count("\n")  # between the name and the facts, so that together they stay centred
        axes.text(x, seam + 0.04, label, ha="center", va="bottom", fontsize="small", weight="bold")
        axes.text(x, seam, facts, ha="center", va="top", fontsize="x-small")
    drawn = (chances >= least) & (chances > 0) & ~np.eye(count, dtype=bool) & fit.modes_identified
    for origin, destination in np.argwhere(drawn):
        _arrow(axes, circles[origin], circles[destination], chances[origin, destination], MODE_COLOURS[origin])
    axes.set(xlim=reach[:, 0], ylim=reach[:, 1], aspect="equal")
    axes.set_axis_off()
    step = "trial" if fit.dt is None else f"{fit.dt:.3g} s"
    return panels.finish(heading=caveat(fit) or f"Mean probability of each switch, per {step}" * (count > 1))


def _counts(fit: Estimate, runs: Runs | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The expected first samples in each mode, and the expected number and mean chance of each move (from, to)."""
    if runs is not None:
        decoded = decode(fit, runs, only=["smoothed", "switches"], draws=_DRAWS)
        smoothed, switches = (decoded[name].to_numpy().sum(axis=0) for name in ("smoothed", "switches"))
        return smoothed - switches.sum(axis=0), switches, stays.move_shares(switches)
    if (optimum := fit.optimum) is None:
        raise ValueError("give runs too: these parameters have no training runs to count switches in")
    # A population's own points are new people, who lie far from the pooled optimum.
    chances = optimum.move_chances(fit.points if fit.individual is fit else optimum.points).mean(axis=0)
    return optimum.starts, optimum.switches, chances


def _arrow(axes: Axes, origin: Circle, destination: Circle, chance: float, colour: str) -> None:
    start, end = np.array(origin.center), np.array(destination.center)
    weight = 0.6 + 5 * np.sqrt(chance)
    ends = {"patchA": origin, "patchB": destination, "shrinkA": 3, "shrinkB": 4, "connectionstyle": f"arc3,rad={_BEND}"}
    head = f"simple,tail_width={weight},head_width={weight + 6},head_length={weight + 6}"
    axes.add_patch(FancyArrowPatch(tuple(start), tuple(end), arrowstyle=head, color=colour, linewidth=0, **ends))  # type: ignore[arg-type]
    # The arc is a quadratic Bézier curve. Labels sit before its middle, where arcs across the ring would meet.
    control, along = (start + end) / 2 + _BEND * (end - start)[::-1] * [1, -1], 0.42
    place = (1 - along) ** 2 * start + 2 * along * (1 - along) * control + along**2 * end
    box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": colour, "linewidth": 0.6}
    words = f"{chance:.2f}" if chance >= 0.01 else f"{chance:.1g}"
    axes.text(place[0], place[1], words, ha="center", va="center", fontsize="x-small", color=INK, bbox=box)
