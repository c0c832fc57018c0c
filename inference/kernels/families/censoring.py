"""Log densities and interval masses of the standard normal and Student-t, with their derivatives.

Each function returns the log value and its derivatives in the mean (per unit of scale), in the log scale and, for
Student-t, in the degrees of freedom. Student-t leaves out its normalising constant, which the caller adds.
"""

from typing import Any

import numpy as np

from steersman.inference.kernels.compiling import inline
from steersman.inference.kernels.elementary import LOG_ROOT_2_PI, exp, log, mills_ratio
from steersman.inference.kernels.lanes import larger, spread, where

ENDLESS = 1e100


def _quadrature_rules() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Gauss-Legendre rules on [0, 1] of rising order, then an exp-sinh rule on [0, ∞), laid end to end."""
    rules = [((x + 1) / 2, w / 2) for x, w in map(np.polynomial.legendre.leggauss, (3, 4, 6, 10, 16))]
    grid = np.arange(-26, 25) / 8
    nodes = np.exp(np.pi / 2 * np.sinh(grid))
    rules.append((nodes, nodes * np.pi / 16 * np.cosh(grid)))
    ends = np.cumsum([0] + [len(x) for x, _ in rules])
    return np.concatenate([x for x, _ in rules]), np.concatenate([w for _, w in rules]), ends


_NODES, _WEIGHTS, _RULE_ENDS = _quadrature_rules()
TAIL_RULE = 5


@inline
def cell_rule(width: float) -> int:
    """The cheapest rule that integrates a cell of this many scales to about 1e-7."""
    return (width > 0.1) + (width > 0.5) + (width > 1.5) + (width > 3.0)


@inline
def normal_interval(low: Any, high: Any) -> Any:
    # Mirror the interval to the right of zero, where tails are Mills ratios and nothing underflows.
    mirrored = low + high < 0.0
    near, far = where(mirrored, -high, low), where(mirrored, -low, high)
    log_density = -0.5 * near * near - LOG_ROOT_2_PI
    decay = exp(-0.5 * (far - near) * (far + near))
    near_tail, far_tail = mills_ratio(abs(near)), decay * mills_ratio(far)
    outside = near > 0.0
    density = where(outside, 1.0, exp(log_density))
    mass = larger(where(outside, near_tail - far_tail, 1.0 - density * (near_tail + far_tail)), 1e-300)
    ratio = density / mass
    pull = ratio * (1.0 - decay)
    return log(mass) + where(outside, log_density, 0.0), where(mirrored, -pull, pull), ratio * (near - far * decay)


@inline
def student_point(z: Any, dof: float) -> Any:
    stretch = 1.0 + z * z * (1.0 / dof)
    log_stretch = log(stretch)
    pull = z * ((dof + 1.0) / dof) / stretch
    return -0.5 * (dof + 1.0) * log_stretch, pull, pull * z - 1.0, 0.5 * (pull * z * (1.0 / dof) - log_stretch)


@inline
def student_integral(low: Any, width: Any, rule: int, dof: float) -> Any:
    """Integrate from `low`, over `width` times the rule's range."""
    mass, by_mean, by_scale, by_dof = spread(0.0), spread(0.0), spread(0.0), spread(0.0)
    nearest = larger(larger(low, 0.0), -(low + width))
    peak = -0.5 * (dof + 1.0) * log(1.0 + nearest * nearest * (1.0 / dof))
    for node in range(_RULE_ENDS[rule], _RULE_ENDS[rule + 1]):
        value, d_mean, d_scale, d_dof = student_point(low + width * _NODES[node], dof)
        share = exp(value - peak) * _WEIGHTS[node]
        mass += share
        by_mean += share * d_mean
        by_scale += share * d_scale
        by_dof += share * d_dof
    mass = larger(mass, 1e-290)
    inverse = 1.0 / mass
    return peak + log(mass * width), by_mean * inverse, by_scale * inverse, by_dof * inverse


@inline
def student_tail(low: Any, dof: float, constant: float, constant_slope: float) -> Any:
    """Everything above `low`. Below zero it is one minus the mirrored tail, which needs the constant and its slope."""
    start = abs(low)
    reach = 1.0 / ((dof + 1.0) * start / (dof + start * start) + 1.0 / (1.0 + start))
    value, by_mean, by_scale, by_dof = student_integral(start, reach, TAIL_RULE, dof)
    tail = exp(value + constant)
    odds = tail / (1.0 - tail)
    mirrored = low < 0.0
    return (
        where(mirrored, log(1.0 - tail) - constant, value),
        where(mirrored, odds * by_mean, by_mean),
        where(mirrored, -odds * by_scale, by_scale),
        where(mirrored, -odds * (by_dof + constant_slope) - constant_slope, by_dof),
    )
