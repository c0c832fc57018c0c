"""The operator as a linear filter plus remnant, measured inside the closed loop.

The operator's own noise goes round the loop into the error, so regressing control on error is biased towards the
inverse of the plant. The forcing signal is independent of that noise, and so serves as the instrument.
"""

from operator import length_hint

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from steersman.inference.measures.bands import in_bands
from steersman.inference.measures.forced import ForcedParts
from steersman.inference.measures.signals import AxisSignals, quotient
from steersman.inference.measures.sines import at_sines, sine_frequencies
from steersman.models import limits
from steersman.models.data.runs import Runs
from steersman.models.plants.references import SINES

# How often noise alone may pass for a part that follows the forcing: anywhere, and beside such a frequency.
# Sines were put there to be measured, while a band may hold next to nothing.
_CHANCES = {"sines": (0.01, 0.05), "bands": (0.001, 0.01)}


def forcing_signals(signals: AxisSignals) -> dict[str, np.ndarray]:
    """Those of `disturbance` and `reference` that vary within a run."""
    present = {name: signals[name] for name in ("disturbance", "reference") if signals.has(name)}
    varying = {name: values for name, values in present.items() if (np.abs(signals.changes(values)) > 0).any()}
    if not varying and not signals.diverged.all():
        raise ValueError("neither the reference nor a disturbance varies, so nothing shows how the operator responds")
    return varying


def forcing_frequencies(runs: Runs, *, axis: str | None = None) -> np.ndarray:
    """The frequencies in Hz of the sines in the reference and disturbance; empty if these are not sums of sines."""
    signals = AxisSignals.of(runs, axis)
    return sine_frequencies(signals, forcing_signals(signals))


def describing_function(runs: Runs, *, axis: str | None = None, frequencies: ArrayLike | None = None) -> xr.Dataset:
    """Each run's response from error to control, and its remnant.

    They are measured at the forcing frequencies when the forcing is a sum of sines, and otherwise from cross-spectra
    in bands up to 3 Hz, with the disturbance as the instrument if there is one. An operator who sees the reference
    can act on more than the error; the result is then the error-only operator who would close the same loop.

    Args:
        runs: Real or simulated runs.
        axis: Which axis, if there are several.
        frequencies: The forcing frequencies in Hz, if they are known; empty if it is not a sum of sines.

    Returns:
        Over (run, frequency): `response`, complex; `remnant`, the density of the control that the forcing does not
        explain, in units² per Hz; and `error` and `control`, their complex parts that follow the forcing, each with
        its variance. What the runs cannot show is NaN, and the attribute `notes` says why.
    """
    signals = AxisSignals.of(runs, axis)
    forcing = forcing_signals(signals)
    if frequencies is None:
        frequencies = sine_frequencies(signals, forcing)
    else:
        limits.check("frequencies", length_hint(frequencies), SINES)
        frequencies = np.unique(np.asarray(frequencies, dtype=float))
        if len(frequencies) and not (frequencies[0] > 0 and frequencies[-1] < 0.5 / signals.dt):
            raise ValueError(f"frequencies must lie between 0 and {0.5 / signals.dt:g} Hz, not {frequencies}")
    sines = len(frequencies) > 0
    if sines:
        parts = at_sines(signals, forcing, frequencies)
    else:
        frequencies, parts = in_bands(signals, next(iter(forcing.values()), np.full(len(runs.frame), np.nan)))
    dims = ("run", "frequency")
    measured = xr.Dataset(
        {name: (dims, values) for name, values in parts._asdict().items()},
        {**signals.coordinates(), "frequency": frequencies},
        {"axis_index": signals.index, "dt": signals.dt, "measured_at": "sines" if sines else "bands"},
    )
    drowned = np.zeros(len(frequencies), dtype=bool)
    if not sines:
        # Unlike a sine, a band may hold too little forcing to matter. One run alone can seldom tell.
        pooled = pool_runs(measured)
        drowned = (pooled["response"].isnull() & (pooled["spare"] >= 2)).to_numpy()
    response = np.where(drowned, np.nan, quotient(parts.control, parts.error))
    return measured.assign(response=(dims, response)).assign_attrs(notes=_notes(parts, drowned))


def _notes(parts: ForcedParts, drowned: np.ndarray) -> list[str]:
    unforced = np.isnan(parts.forcing)
    reasons = {
        "The response is empty where a run diverged, is too short, or was not forced at that frequency.": unforced,
        "The response is empty in bands where the forcing is lost in the operator's noise.": drowned,
        "The remnant is empty where a run is too short to tell it from the response.": np.isnan(parts.remnant),
    }
    return [reason for reason, where in reasons.items() if where.any()]


def pool_runs(describing: xr.Dataset) -> xr.Dataset:
    """One describing function for all the runs. `runs_used` counts, at each frequency, the runs that were forced.

    Error and control are averaged before dividing, since a mean of ratios stays biased however many runs there are.
    The response is empty unless one of them stands clear of its noise: the ratio of two noises is the plant's
    inverse, which looks like a loop with no margin at all.
    """
    forced = describing["forcing"].notnull()
    used = forced.sum("run")
    count, spare = used.where(used > 0), describing["spare"].where(forced, 0.0)
    pooled = describing[["forcing", "error", "control"]].where(forced, 0.0).sum("run") / count
    pooled["spare"] = spare.sum("run") + count - 1
    for name in ("error", "control"):
        # The runs' disagreement shows the noise too, even where none of them could alone.
        scatter = abs(describing[name] - pooled[name] / pooled["forcing"] * describing["forcing"]) ** 2
        total = (scatter.fillna(0.0) + (spare * describing[f"{name}_variance"]).fillna(0.0)).sum("run")
        pooled[f"{name}_variance"] = total / (count * pooled["spare"].where(pooled["spare"] > 0))
    pooled["remnant"] = describing["remnant"].weighted(describing["spare"]).mean("run")
    response = pooled["error"].copy(data=quotient(pooled["control"].to_numpy(), pooled["error"].to_numpy()))
    chance, (anywhere, beside) = _chance_of_noise(pooled), _CHANCES[describing.attrs["measured_at"]]
    shown = (chance < beside) & with_neighbours(chance < anywhere)
    return pooled.assign(response=response.where(shown), runs_used=used).assign_attrs(describing.attrs)


def _chance_of_noise(pooled: xr.Dataset) -> xr.DataArray:
    """The F test, on 2 and 2 × spare degrees of freedom, of the clearer of the error's and the control's parts."""
    with np.errstate(all="ignore"):
        error, control = (abs(pooled[name]) ** 2 / pooled[f"{name}_variance"] for name in ("error", "control"))
        return (1 + error.where(error > control, control) / pooled["spare"]) ** -pooled["spare"]


def with_neighbours(chosen: xr.DataArray) -> xr.DataArray:
    """The chosen frequencies, and the next one on either side."""
    return chosen | chosen.shift(frequency=1, fill_value=False) | chosen.shift(frequency=-1, fill_value=False)
