"""Each mode's law as a linear system: what the operator would be if that mode were held."""

from operator import length_hint
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from steersman.inference.results.estimate import Estimate, checked_estimate
from steersman.inference.results.fit import Fit
from steersman.inference.results.laws import Law, linear_laws
from steersman.models import checks, limits

LABEL = "if this mode were held"
_DRAWS = 1000
_FREQUENCIES = 5000


def transfer_functions(fit: Estimate, *, source: str | None = None, response: str | None = None) -> dict[Any, Any]:
    """Each mode's law as a discrete-time python-control transfer function, if that mode were held.

    A posterior gives those of its mean. Any constant term is left out.

    Args:
        fit: A fit or posterior whose terms are linear in lagged columns.
        source: The input column. The default is the first that the law reads, normally `error`.
        response: Which response, if there are several.
    """
    law, source = _law(checked_estimate(fit), fit.points.mean(axis=0, keepdims=True), source, response)
    try:
        import control
    except ImportError:
        raise ValueError("transfer functions need python-control: install steersman[control]") from None
    # Polynomials in 1/z of one length are also polynomials in z, highest power first.
    length = max(law.inputs[source].shape[-1], law.denominator.shape[-1])
    tops, bottoms = (
        np.pad(each[0], [(0, 0), (0, length - each.shape[-1])]) for each in (law.inputs[source], law.denominator)
    )
    # python-control reserves the full stop in names.
    names = {"inputs": source.replace(".", "_"), "outputs": law.response.replace(".", "_")}
    return {
        mode: control.tf(top, bottom, fit.dt or True, name=f"mode {mode}, {LABEL}".replace(".", "_"), **names)
        for mode, top, bottom in zip(fit.model.mode_names, tops, bottoms, strict=True)
    }


def frequency_response(
    fit: Estimate,
    frequencies: ArrayLike | None = None,
    *,
    source: str | None = None,
    response: str | None = None,
    probability: float = 0.9,
) -> xr.Dataset:
    """Each mode's frequency response if that mode were held, with central bands.

    A posterior's bands come from its draws, and a fit's from the normal approximation at its optimum. People hold a
    mode only briefly; `loop_margins` and `describing_function` describe the whole operator.

    Args:
        fit: A fit or posterior whose terms are linear in lagged columns.
        frequencies: In Hz, up to half the sample rate. The default is 200 of them, over the top 2.5 decades.
        source: The input column. The default is the first that the law reads, normally `error`.
        response: Which response, if there are several.
        probability: What the bands hold at each frequency.

    Returns:
        Over (mode, frequency): `response`, complex, its `gain` as a ratio and unwrapped `phase` in degrees, and
        `gain_lower`, `gain_upper`, `phase_lower` and `phase_upper`. Over mode: `stable`, the share of draws in which
        the law's own poles lie inside the unit circle.
    """
    if checked_estimate(fit).dt is None:
        raise ValueError("a frequency response needs a fit with a sample rate, not one of trials")
    dt, probability = fit.dt or np.nan, checks.share(probability, "probability")
    limits.check("frequencies", length_hint(frequencies), _FREQUENCIES)
    hertz = (
        np.geomspace(10**-2.5, 1, 200) * 0.5 / dt if frequencies is None else np.ravel(np.asarray(frequencies, float))
    )
    if not (len(hertz) and (hertz > 0).all() and (hertz * dt <= 0.5 + 1e-9).all()):
        raise ValueError(f"frequencies must lie above 0 and at most {0.5 / dt:g} Hz, half the fit's sample rate")
    draws = fit.normal_draws(_DRAWS, np.random.default_rng(0)) if isinstance(fit, Fit) else fit.draws(_DRAWS)
    law, source = _law(fit, np.vstack([fit.points.mean(axis=0), draws]), source, response)
    top, bottom = (
        each @ np.exp(-2j * np.pi * dt * np.outer(np.arange(each.shape[-1]), hertz))
        for each in (law.inputs[source], law.denominator)
    )
    values = top / bottom
    centre, phase = values[0], np.unwrap(np.angle(values[0]))
    # Measured from the central phase, so that no draw lands a whole turn away.
    phases = phase + np.angle(values[1:] * centre.conj())
    variables = {"response": centre, "gain": np.abs(centre), "phase": np.degrees(phase)}
    for name, drawn in (("gain", np.abs(values[1:])), ("phase", np.degrees(phases))):
        bounds = np.quantile(drawn, [(1 - probability) / 2, (1 + probability) / 2], axis=0)
        variables[f"{name}_lower"], variables[f"{name}_upper"] = bounds
    finite = np.isfinite(law.denominator).all()
    stable = (np.abs(law.poles()[1:]) < 1).all(axis=-1).mean(axis=0) if finite else np.full(len(centre), np.nan)
    return xr.Dataset(
        {name: (("mode", "frequency"), each) for name, each in variables.items()} | {"stable": ("mode", stable)},
        {"mode": list(fit.model.mode_names), "frequency": hertz},
        {"label": LABEL, "source": source, "output": law.response, "probability": probability},
    )


def _law(fit: Estimate, points: np.ndarray, source: str | None, response: str | None) -> tuple[Law, str]:
    continuous = list(fit.encoding.linear)
    if not continuous:
        raise ValueError("the model has no continuous response with a linear law, so it has no control law")
    if response is None and len(continuous) > 1:
        raise ValueError(f"choose a response= from {continuous}")
    name = continuous[0 if response is None else checks.position(response, continuous, "the response")]
    law = linear_laws(fit, points).get(name)
    if law is None or not law.inputs:
        raise ValueError(f"the law of {name!r} must be linear in lagged columns, and read an input; try loop_margins()")
    sources = list(law.inputs)
    return law, sources[0 if source is None else checks.position(source, sources, "the source")]
