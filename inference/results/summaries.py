"""Fits and posteriors as tables and plain sentences."""

from collections.abc import Sequence
from itertools import combinations
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from steersman.inference.parameters.labels import is_ranked
from steersman.inference.parameters.named import labels_of
from steersman.inference.results.display import as_html, by_mode
from steersman.inference.results.estimate import Estimate
from steersman.inference.results.laws import linear_laws

if TYPE_CHECKING:
    from steersman.inference.results.fit import Fit

_NORMAL_DRAWS = 2000
_MORE = "± is one standard deviation, and ranges hold 90%. summary() has every parameter."


class Summarised:
    """Shows a result in a terminal or a notebook, from its `headline`, `notes` and `summary()`."""

    def _brief(self: Any) -> pd.DataFrame:
        return by_mode(self, self.summary())

    def __repr__(self: Any) -> str:
        table = self._brief().to_string(float_format=lambda value: f"{value:.4g}", na_rep="")
        return "\n".join([self.headline, *self.notes, "", table, "", _MORE])

    def _repr_html_(self: Any) -> str:
        return as_html([self.headline, *self.notes], self._brief()) + f"<p>{_MORE}</p>"


def interval_table(
    labels: list[str], draws: np.ndarray, probability: float, estimates: np.ndarray | None = None
) -> pd.DataFrame:
    """A row for each column of (draw, label) draws, with its central interval."""
    if not 0 < probability < 1:
        raise ValueError(f"probability must be between 0 and 1, not {probability}")
    with np.errstate(invalid="ignore", over="ignore"):
        lower, upper = np.quantile(draws, [(1 - probability) / 2, (1 + probability) / 2], axis=0)
        columns = {"estimate": draws.mean(axis=0) if estimates is None else estimates, "sd": draws.std(axis=0)}
    return pd.DataFrame({**columns, "lower": lower, "upper": upper, "note": ""}, index=labels)


def law_table(estimate: Estimate, points: np.ndarray, probability: float, at: np.ndarray | None = None) -> pd.DataFrame:
    """Static gains and poles. Estimates are medians, or the values at the point `at`."""
    modes, tables = estimate.model.mode_names, []
    laws = linear_laws(estimate, points if at is None else np.vstack([at, points]))

    def rows(name: str, coords: list, values: np.ndarray) -> pd.DataFrame:
        values = values.reshape(len(values), -1)
        tables.append(
            interval_table(
                labels_of(name, coords), values, probability, np.median(values, axis=0) if at is None else values[0]
            )
        )
        return tables[-1]

    for response, law in laws.items():
        coords = [modes, [response]] if len(estimate.encoding.pooled) > 1 else [modes]
        leak = interval_table(list(modes), law.leak, probability)
        integrates = ((leak["lower"] <= 1e-9) & (leak["upper"] >= -1e-9)).to_numpy()
        poles = law.poles()
        unstable = np.median(np.abs(poles).max(axis=-1, initial=0.0), axis=0) > 1
        for column in law.inputs:
            table = rows("static_gain", [*coords, [column]], law.static_gain(column))
            table.loc[integrates | unstable, ["estimate", "sd", "lower", "upper"]] = np.nan
            table["note"] = np.where(integrates, "integrates", np.where(unstable, "unstable if held", ""))
        numbers = [*coords, range(1, poles.shape[-1] + 1)]
        rows("pole_radius", numbers, np.abs(poles))
        rows("pole_angle", numbers, np.abs(np.angle(poles)))
    return pd.concat(tables) if tables else interval_table([], np.empty((1, 0)), probability)


def behaviour(starts: np.ndarray, switches: np.ndarray, dt: float | None) -> dict[str, np.ndarray]:
    """From counts of first samples (..., mode) and moves (..., from, to): the share of time, and the mean visit."""
    samples = starts + switches.sum(axis=-2)
    visits = samples - np.diagonal(switches, axis1=-2, axis2=-1)
    return {
        "time_in_mode": samples / samples.sum(axis=-1, keepdims=True),
        "dwell_time": (dt or 1.0) * samples / np.maximum(visits, 1e-300),
    }


def finished(table: pd.DataFrame, unidentified: Sequence[str]) -> pd.DataFrame:
    """Without entries that do not exist, and with no number for those that the design cannot determine."""
    table = table[table["estimate"].notna() | (table["note"] != "")].copy()
    loose = table.index.isin(unidentified)
    if any(label.startswith(("initial", "observation")) for label in unidentified):
        loose |= table.index.str.startswith(("time_in_mode", "dwell_time"))
    table.loc[loose, ["estimate", "sd", "lower", "upper"]] = np.nan
    table.loc[loose, "note"] = "not identified"
    return table


def of_fit(fit: "Fit", probability: float) -> pd.DataFrame:
    parameters, draws = fit.parameters, fit.normal_draws(_NORMAL_DRAWS, np.random.default_rng(0))
    with np.errstate(over="ignore", invalid="ignore"):
        table = interval_table(parameters.labels, parameters.flat(draws), probability, parameters.flat(fit.points)[0])
    table["sd"] = np.concatenate([errors.to_numpy().ravel() for errors in fit.standard_errors.values()])
    # Linear parameters have exact normal intervals; the others keep those of the draws, which respect their bounds.
    linear = table.index.str.startswith(
        tuple(f"{n}[" for n, each in parameters.named.items() if each.link == "identity")
    )
    reach = NormalDist().inv_cdf((1 + probability) / 2) * table["sd"]
    table.loc[linear, "lower"], table.loc[linear, "upper"] = table["estimate"] - reach, table["estimate"] + reach
    times = [
        pd.DataFrame({"estimate": values, "note": ""}, index=labels_of(name, [fit.model.mode_names]))
        for name, values in behaviour(fit.starts, fit.switches, fit.dt).items()
    ]
    return finished(pd.concat([table, law_table(fit, draws[::4], probability, fit.point), *times]), fit.unidentified)


def fit_notes(fit: "Fit") -> list[str]:
    notes = mode_notes(fit)
    if not fit.converged:
        notes.insert(0, f"The best start had not converged after {len(fit.trace) - 1} steps; allow more iterations.")
    if len(fit.rivals):
        gap = fit.log_posterior - fit.optima["log_posterior"].iloc[1]
        notes.append(f"Another optimum is only {gap:.1f} nats lower, so the modes may have more than one reading.")
    return notes


def mode_notes(fit: "Fit") -> list[str]:
    """What the data cannot say about the modes."""
    names, notes = fit.model.mode_names, []
    if fit.unidentified:
        groups = ", ".join(dict.fromkeys(label.split("[")[0] for label in fit.unidentified))
        notes.append(f"These data cannot identify some or all of {groups}: other values explain them exactly as well.")
    if fit.model.ranked_by and not is_ranked(fit.layout, fit.point):
        response, category = fit.model.ranked_by
        notes.append(
            f"The modes belie their names: {response} = {category} does not get rarer from the first to the last. "
            "The known modes or the virtual counts forced this."
        )
    used = fit.starts + fit.switches.sum(axis=0)
    unused = [mode for mode in range(len(names)) if used[mode] < min(0.02 * used.sum(), 20)]
    notes += [
        f"Mode {names[k]} is almost unused ({used[k]:.1f} samples), so its numbers rest on the prior." for k in unused
    ]
    if not fit.model.known:
        for first, second in combinations(sorted(set(range(len(names))) - set(unused)), 2):
            if _indistinct(fit, first, second):
                notes.append(
                    f"Modes {names[first]} and {names[second]} cannot be told apart; one of them may be unused."
                )
    return notes


def _indistinct(fit: "Fit", first: int, second: int) -> bool:
    """A Wald test, with BIC's threshold, that two modes have the same law."""
    layout, laws = fit.layout, fit.layout.laws[[first, second]]
    natural, spread = layout.natural(fit.point), (layout.natural(fit.root.T) - layout.constants).T
    gap, root = natural[laws[0]] - natural[laws[1]], spread[laws[0]] - spread[laws[1]]
    whitened, _, rank, _ = np.linalg.lstsq(root, gap, rcond=None)
    return bool(np.allclose(root @ whitened, gap, atol=1e-6) and whitened @ whitened < rank * np.log(fit.samples))
