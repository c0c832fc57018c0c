"""Raw addresses inside kernels. They avoid reference counts and let one plain record describe a whole call."""

from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from steersman.inference.kernels.compiling import inline

_LINE = 64  # bytes in a cache line

allocate = types.ExternalFunction("malloc", types.intp(types.intp))
release = types.ExternalFunction("free", types.void(types.intp))


def view_as(kind: Any) -> Any:
    """Make a kernel function that reads an address as a pointer or record of this Numba type."""

    @intrinsic
    def view(_: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(kind))

        return kind(types.int64), generate

    return view


doubles = view_as(types.CPointer(types.float64))
integers = view_as(types.CPointer(types.int64))


@intrinsic
def address_of(_: Any, record: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(args[0], context.get_value_type(types.int64))

    return types.int64(record), generate


@inline
def fill(address: int, count: int, value: float) -> None:
    for i in range(count):
        doubles(address)[i] = value


@inline
def start_of(array: np.ndarray) -> Any:
    """An array's address. Numba frees an array after its last use, so only arguments are safe to take it from."""
    return np.int64(array.ctypes.data)


def checked(array: np.ndarray, shape: tuple[int, ...], dtype: type = float) -> np.ndarray:
    """The array in the one form that kernels read. They check no bounds themselves."""
    if array.shape != shape:
        raise ValueError(f"expected an array of shape {shape}, not {array.shape}")
    return np.ascontiguousarray(array, dtype)


def positions(array: np.ndarray, limit: int) -> np.ndarray:
    """Whole numbers that kernels may use as indices below `limit`."""
    if array.size and not 0 <= array.min() <= array.max() < limit:
        raise ValueError(f"expected positions from 0 to {limit - 1}, not from {array.min()} to {array.max()}")
    return np.ascontiguousarray(array, np.int64)


class Record:
    """A C-like record of 8-byte fields, for Python (`dtype`) and for kernels (`type`, `at`, `blank`)."""

    def __init__(self, whole: str, real: str = "") -> None:
        self.dtype = np.dtype([(name, "i8") for name in whole.split()] + [(name, "f8") for name in real.split()])
        self.type = kind = numba.from_dtype(self.dtype)
        self.size = self.dtype.itemsize
        self.at = view_as(kind)

        @intrinsic
        def blank(_: Any) -> Any:
            """A zeroed record on the calling function's stack."""

            def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
                slot = cgutils.alloca_once(builder, context.get_data_type(kind), zfill=True)
                slot.align = 8
                return slot

            return kind(), generate

        self.blank = blank

    def pack(self, room: int = 0, **fields: Any) -> np.ndarray:
        """One buffer: the record, the array given for each `_at` field, then `room` bytes on a cache line.

        It holds no address, so it can be copied and pickled.
        """
        head, size, arrays = np.zeros(1, self.dtype), self.size, []
        for name, value in fields.items():
            if name.endswith("_at"):
                arrays.append(value.ravel().view(np.int64))
                head[name], size = size, size + value.nbytes
            else:
                head[name] = value
        padding = np.zeros(-size % _LINE // 8, dtype=np.int64)
        used = size // 8 + len(padding)
        memory = np.empty(used + (room + _LINE) // 8, dtype=np.int64)
        buffer = memory[-memory.ctypes.data % _LINE // 8 :][: used + room // 8]
        np.concatenate([head.view(np.int64), *arrays, padding], out=buffer[:used])
        return buffer
