"""The forward algorithm as a differentiable PyTensor function of any log probabilities."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, disconnected_type
from pytensor.graph.basic import Apply

from steersman.inference.graph.kernel_op import KernelOp
from steersman.inference.kernels.general import smooth_arrays


class ForwardBackward(KernelOp):
    """Each run's log-likelihood, then γ and ξ, which are its derivatives."""

    kernel = smooth_arrays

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
