"""Ready-made models of a person in a tracking loop."""

from collections.abc import Sequence

from steersman.models import checks
from steersman.models.emissions import Normal
from steersman.models.model import Model
from steersman.models.priors import VirtualCounts

_DEFAULT_PRIOR = VirtualCounts()


def paper_controller(
    delay: int = 2, *, modes: int | Sequence[str] = 3, prior: VirtualCounts | None = _DEFAULT_PRIOR
) -> Model:
    """Murray-Smith's 1998 pilot: second-order laws on the delayed error, switched by its rate and size.

    `delay` is in samples.
    """
    delay = checks.whole(delay, "delay")
    terms = [f"lag(error, {delay})", f"lag(error, {delay + 1})", "lag(control, 1)", "lag(control, 2)"]
    context = ["1", f"lag(rate(error), {delay})", f"abs(lag(error, {delay}))"]
    return Model(modes, [Normal("control", terms)], context, prior)


def controller(
    modes: int | Sequence[str] = 4, delay: int | None = None, *, prior: VirtualCounts | None = _DEFAULT_PRIOR
) -> Model:
    """Our default pilot. Its lags are in seconds, so it serves any sample rate; `delay`, if given, is in samples."""
    seen = "lag({}, seconds=0.1)" if delay is None else f"lag({{}}, {checks.whole(delay, 'delay')})"
    errors = [seen.format("error")] + [seen.format(f"lag(error, seconds={s})") for s in (0.1, 0.2, 0.3)]
    controls = ["lag(control, 1)", "lag(control, 2)"] + [f"lag(control, seconds={s})" for s in (0.2, 0.3, 0.4)]
    error, rate, side = seen.format("error"), seen.format("rate(error)"), "sign(lag(centred(control), 1))"
    context = ["1", f"abs({rate})", f"abs({error})", "abs(lag(diff(control), 1))", "abs(lag(centred(control), 1))"]
    context += [f"{side} * {error}", f"{side} * {rate}"]
    return Model(modes, [Normal("control", ["1", *errors, *controls])], context, prior, prune=True)
