"""Raw addresses inside kernels. They avoid reference counts and let one plain record describe a whole call."""

from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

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
