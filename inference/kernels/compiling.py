"""How kernels are compiled, cached on disk and linked to each other."""

from collections.abc import Callable
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
from numba import config, types

from steersman.models.terms import operations


def _source_hash() -> str:
    """Of all that compiled code depends on: the kernels' source, the terms' codes and the processor.

    Numba's cache watches only a function's own file, and has no lock between processors that share a disk.
    """
    sources = [*sorted(Path(__file__).parent.rglob("*.py")), Path(operations.__file__)]
    processor = (
        config.CPU_NAME or llvm.get_host_cpu_name(),
        config.CPU_FEATURES or llvm.get_host_cpu_features().flatten(),
    )
    return sha256(b"".join(path.read_bytes() for path in sources) + repr(processor).encode()).hexdigest()[:12]


SOURCE_HASH = _source_hash()  # Every cached name carries it.

inline: Callable[[Callable], Any] = numba.njit(
    forceinline=True, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True
)


def entry(function: Callable) -> Any:
    """Compile a function that Python calls. It releases the GIL."""
    function.__qualname__ += f"_{SOURCE_HASH}"
    return numba.njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)


@cache
def compiled(function: Callable, signature: Any, reordered: bool = False) -> Any:
    """A function with C's calling convention, which has an `address`. It stays alive in this cache."""
    function.__qualname__ += f"_{SOURCE_HASH}"
    liberties = {"reassoc", "contract"} if reordered else False
    return numba.cfunc(signature, cache=True, error_model="numpy", fastmath=liberties)(function)


def linked(signature: Any, reordered: bool = False) -> Callable[[Callable], Any]:
    """Compile a function once, as a named symbol that other kernels call.

    Numba otherwise copies a callee into every caller and optimises it again there, PyTensor's graphs included.
    `reordered` lets sums be taken in any order, so that they can fill the vector registers.
    """

    def compile_symbol(function: Callable) -> Any:
        address = compiled(function, signature, reordered).address
        symbol = types.ExternalFunction(f"{function.__module__}.{function.__qualname__}", signature)
        llvm.add_symbol(symbol.symbol, address)
        return symbol

    return compile_symbol
