"""The recursion on arrays of log probabilities that came from anywhere."""

from typing import Any

from numba import types

from steersman.inference.kernels import recursion
from steersman.inference.kernels.compiling import linked
from steersman.inference.kernels.density import fill
from steersman.inference.kernels.elementary import exp
from steersman.inference.kernels.lanes import ROW, SUM, WIDTH, larger, rows, spread, where
from steersman.inference.kernels.memory import allocate, doubles, release
from steersman.inference.kernels.records import CHAIN, LINEAR, LOG
from steersman.inference.kernels.transposing import gather, scatter

_blank_chain = CHAIN.blank


@linked(types.int64(*[types.int64] * 9))
def smooth_arrays(
    modes: int,
    samples: int,
    log_initial: int,
    log_transition: int,
    log_emission: int,
    restart: int,
    evidence: int,
    smoothed: int,
    switches: int,
) -> Any:
    """Fill each sample's log evidence, γ and ξ; False if memory ran out. Past the sizes, arguments are addresses."""
    chain, steps, pairs = _blank_chain(), (samples + WIDTH - 1) // WIDTH, modes * modes
    stride = pairs + 3 * modes + 2
    memory = allocate(SUM + ((steps + 1) * stride + modes * (modes + 5)) * ROW + 8 * modes)
    if not memory:
        return False
    chain.modes, chain.steps = modes, steps
    chain.step_rows = chain.move_rows = chain.restart_rows = stride
    chain.initial = memory + SUM - memory % SUM
    scratch = chain.initial + modes * ROW
    chain.move = scratch + modes * (modes + 4) * ROW
    chain.restart = chain.move + pairs * ROW
    recursion.place(chain, chain.restart + ROW, scratch, 1)
    edge = chain.move + (steps + 1) * stride * ROW
    initial_top = -1e300
    for k in range(modes):
        initial_top = max(initial_top, doubles(log_initial)[k])

    for space in (LINEAR, LOG):
        chain.space = space
        gather(log_transition, pairs, samples, steps, chain.move, stride, pairs, 0.0)
        gather(log_emission, modes, samples, steps, chain.emission, stride, modes, 0.0)
        gather(restart, 1, samples, steps, chain.restart, stride, 1, 1.0)
        recursion.scale_emissions(chain, 0, steps)
        for k in range(modes):
            value = spread(doubles(log_initial)[k] - initial_top)
            rows(chain.initial)[k] = exp(value) if space == LINEAR else value
        for step in range(steps):  # The inputs need not be normalised.
            move, top = rows(chain.move) + step * stride, spread(-1e300)
            for k in range(pairs):
                top = larger(top, move[k])
            for k in range(pairs):
                move[k] = exp(move[k] - top) if space == LINEAR else move[k] - top
            rows(chain.evidence)[step * stride] += where(rows(chain.restart)[step * stride] > 0.0, initial_top, top)
        fill(edge, modes, 1.0 if space == LINEAR else 0.0)
        recursion.forward(chain, edge)
        recursion.backward(chain, edge)
        for step in range(steps):
            if not recursion.combine(chain, step, step + 1, True):
                break
            scatter(chain.smoothed, modes, modes, step, step + 1, samples, steps, smoothed)
            scatter(chain.switches, pairs, pairs, step, step + 1, samples, steps, switches)
        else:
            break
    scatter(chain.evidence, stride, 1, 0, steps, samples, steps, evidence)
    release(memory)
    return True
