"""The base of our PyTensor Ops: one Numba function serves every back end."""

from hashlib import sha256
from inspect import getsource
from typing import Any

from pytensor.graph.op import Op
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key

from steersman.inference.kernels.compiling import SOURCE_HASH


class KernelOp(Op):
    """An Op whose outputs are those of `kernel`, a function made by `entry`."""

    __props__ = ()
    kernel: Any

    def value(self, *inputs: Any) -> Any:
        """The first output. The others are its derivatives, for `pullback`."""
        return self.make_node(*inputs).outputs[0]

    def perform(self, node: Any, inputs: Any, output_storage: Any) -> None:
        for storage, value in zip(output_storage, type(self).kernel(*inputs), strict=True):
            storage[0] = value


@register_funcify_and_cache_key(KernelOp)
def _native(op: KernelOp, node: Any = None, **_: Any) -> tuple[Any, str]:
    # PyTensor's default key would ignore the kernel's source, and keep stale machine code after an upgrade.
    kernel = type(op).kernel
    return kernel, sha256((SOURCE_HASH + getsource(kernel.py_func)).encode()).hexdigest()
