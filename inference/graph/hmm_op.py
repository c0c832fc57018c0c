"""The forward algorithm as a differentiable PyTensor function of any log probabilities."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, disconnected_type
from pytensor.graph.basic import Apply

from steersman.inference.graph.kernel_op import KernelOp
from steersman.inference.kernels.compiling import entry
from steersman.inference.kernels.general import smooth_arrays


@entry
def _smooth(log_initial: np.ndarray, log_transition: np.ndarray, log_emission: np.ndarray, lengths: np.ndarray) -> Any:
    samples, modes = log_emission.shape
    if len(log_initial) != modes or log_transition.shape != (samples, modes, modes) or modes == 0:
        raise ValueError("hmm_logp needs shapes (modes,), (samples, modes, modes) and (samples, modes)")
    restart, total = np.zeros(samples), 0
    for length in lengths:
        if length < 1 or total + length > samples:
            total = -1
            break
        restart[total] = 1.0
        total += length
    if total != samples or samples == 0:
        raise ValueError("hmm_logp needs lengths that are positive and add up to the number of samples")
    evidence, smoothed, switches = np.empty(samples), np.empty((samples, modes)), np.empty((samples, modes, modes))
    inputs = np.ascontiguousarray(log_initial), np.ascontiguousarray(log_transition), np.ascontiguousarray(log_emission)
    done = smooth_arrays(
        modes, samples, inputs[0].ctypes.data, inputs[1].ctypes.data, inputs[2].ctypes.data, restart.ctypes.data,
        evidence.ctypes.data, smoothed.ctypes.data, switches.ctypes.data,
    )  # fmt: skip
    if not done or len(inputs[2]) != samples:  # Numba frees an array after its last use, so this one follows the call.
        raise MemoryError
    values, run = np.zeros(len(lengths)), -1
    for t in range(samples):
        run += int(restart[t])
        values[run] += evidence[t]
    return values, smoothed, switches


class ForwardBackward(KernelOp):
    """Each run's log-likelihood, then γ and ξ, which are its derivatives."""

    kernel = _smooth

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, inputs, [pt.dvector(), pt.dmatrix(), pt.dtensor3()])

    def infer_shape(self, *arguments: Any) -> Any:
        _, transition, emission, lengths = arguments[-1]
        return [lengths, emission, transition]

    def connection_pattern(self, node: Any) -> Any:
        return [[True] * 3] * 3 + [[False] * 3]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> Any:
        if not all(isinstance(each.type, DisconnectedType) for each in cotangents[1:]):
            raise NotImplementedError("hmm_logp has no second derivatives")
        lengths, (_, smoothed, switches), by_run = inputs[3], outputs, cotangents[0]
        by_sample = pt.repeat(by_run, lengths)
        initial = by_run @ smoothed[pt.cumsum(lengths) - lengths]
        return [initial, by_sample[:, None, None] * switches, by_sample[:, None] * smoothed, disconnected_type()]


def hmm_logp(log_initial: Any, log_transition: Any, log_emission: Any, lengths: Any) -> Any:
    """The log-likelihood of each run of a hidden Markov chain, as a tensor with an analytic gradient.

    Args:
        log_initial: (mode,).
        log_transition: (sample, from, to): the move into each sample. A run's first matrix is ignored.
        log_emission: (sample, mode).
        lengths: The samples in each run; the runs lie end to end.
    """
    tensors = [pt.as_tensor_variable(each).astype("float64") for each in (log_initial, log_transition, log_emission)]
    tensors.append(pt.as_tensor_variable(np.asarray(lengths) if isinstance(lengths, list | tuple) else lengths))
    if (ranks := [each.ndim for each in tensors]) != [1, 3, 2, 1]:
        raise ValueError(f"hmm_logp needs arguments of 1, 3, 2 and 1 dimensions, not {ranks}")
    if "int" not in tensors[3].dtype:
        raise ValueError(f"lengths must be whole numbers, not {tensors[3].dtype}")
    return ForwardBackward().value(*tensors[:3], tensors[3].astype("int64"))
