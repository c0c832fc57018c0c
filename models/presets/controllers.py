"""Ready-made models of a person in a tracking loop."""

from collections.abc import Sequence

from steersman.models import checks
from steersman.models.families.normal import Normal
from steersman.models.model import Model
from steersman.models.priors import VirtualCounts

_DEFAULT_PRIOR = VirtualCounts()
_CONTROLLER_PRIOR = VirtualCounts(slope_sd=0.7)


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
    modes: int | Sequence[str] = 3, delay: int | None = None, *, prior: VirtualCounts | None = _CONTROLLER_PRIOR
) -> Model:
    """Our default pilot: linear laws with noise that follows the signal, switched by how hand and error are moving.

    Its lags are in seconds, so it serves any sample rate. Terms in the reference drop out when there is none to follow.

    Args:
        modes: How many, or their names.
        delay: The age, in samples, of the newest error and reference that the operator acts on. By default 0.1 s.
        prior: None is maximum likelihood.
    """
    age = "seconds=0.1" if delay is None else checks.whole(delay, "delay")
    error, rate = f"lag(error, {age})", f"lag(rate(error), {age})"
    # The reference's rate is left out. With the error's, it gives the output's rate, which betrays how the stick moved
    # between samples: that predicts well, but is the plant's law rather than the person's, and flies badly. A third
    # consecutive lag of the error, or a fourth of the control, betrays it too.
    bend = f"lag(diff(diff(reference, seconds=0.1), seconds=0.1), {age})"
    error_before = f"lag(lag(error, 1), {age})" if delay is None else f"lag(error, {delay + 1})"
    terms = ["1", error, error_before, *_earlier(error, 0.1, 0.4)]
    terms += ["lag(control, 1)", "lag(control, 2)", *_earlier("control", 0.1, 0.2, 0.3)]
    terms += [bend, *_earlier(bend, 0.1, 0.2)]

    # No context changes when every signal flips sign, so left and right are flown alike.
    move, earlier_move, side = "lag(diff(control), 1)", "lag(diff(control), 2)", "lag(centred(control), 1)"
    jerk = "lag(diff(diff(control)), 1)"
    # The root keeps an error larger than any in training from locking a simulated hand in the mode that holds still.
    context = ["1", f"abs({rate})", *(f"sqrt(abs({size}))" for size in (error, move, earlier_move, jerk))]
    context += [f"sign({a}) * {b}" for a, b in [(side, error), (side, rate), (move, rate), (move, side), (error, rate)]]
    # A hand is the less steady, the faster it and the error are moving.
    law = Normal("control", terms, noise_terms=[move, rate, error])
    # A context pulls towards a mode alike from every other, which leaves real people's modes far fewer readings.
    return Model(modes, [law], context, prior, prune=True, shared=context[1:])


def _earlier(term: str, *times: float) -> list[str]:
    return [f"lag({term}, seconds={seconds})" for seconds in times]
