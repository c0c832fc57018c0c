"""The table of compiled addresses through which the likelihood and the simulator reach each family.

A block names its kernel by a row of the table. Rows are the same in every process, so buffers can be pickled.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any
from zlib import crc32

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from steersman.inference.kernels.compiling import compiled, inline
from steersman.inference.kernels.memory import integers
from steersman.inference.kernels.records import BLOCK, JOB, SAMPLE
from steersman.inference.kernels.regression import block_of, plan_at

_STAGES = ("prepare", "stage", "collect", "finish", "law", "draw")
PREPARE, STAGE, COLLECT, FINISH, LAW, DRAW = range(len(_STAGES))
OF_LIKELIHOOD = (PREPARE, STAGE, COLLECT, FINISH)
_SIGNATURES = [types.void(BLOCK.type, JOB.type)] * 4 + [types.void(BLOCK.type, SAMPLE.type)] * 2
_COLUMNS, _SYMBOL = len(_STAGES), "steersman_stages"
_GENERATOR = types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")

_table = np.zeros((4096, _COLUMNS), dtype=np.int64)
_owners: dict[int, str] = {}
_lock = threading.Lock()
llvm.add_symbol(_SYMBOL, _table.ctypes.data)


@dataclass(frozen=True)
class Needs:
    """A block's working memory.

    Attributes:
        slots: Rows kept for each step, from `stage` to `collect`. `steady` ones are the same at every step.
        sums, grams: Running sums for the gradient, and for the information.
        scalars: Numbers that `prepare` leaves for the other stages.
        scratch: Rows at `job.work` that any stage may overwrite.
    """

    slots: int = 0
    sums: int = 0
    grams: int = 0
    scalars: int = 0
    scratch: int = 0
    steady: bool = False


@dataclass(frozen=True, eq=False)
class Kernel:
    """One distribution's stages, each a function of a block and of a job or a sample. It is a module's `KERNEL`.

    Attributes:
        needs: From a block's fields, by name.
        prepare: Once a pass, from the natural parameters alone.
        stage: Emit the log density of the steps in hand, and keep in the slots what `collect` needs.
        collect: Add the steps in hand to the running sums, weighted by the smoothed modes.
        finish: Turn the sums into the gradient and, if `job.grams`, the information.
        law: Write the distribution's own parameters at one sample to `sample.law`.
        draw: Draw from that law, and put the value first in `sample.law`. NaN if the law has none.
    """

    module: str
    needs: Callable[[Any], Needs]
    stage: Callable
    prepare: Callable | None = None
    collect: Callable | None = None
    finish: Callable | None = None
    law: Callable | None = None
    draw: Callable | None = None

    @property
    def row(self) -> int:
        return crc32(self.module.encode()) % len(_table)

    def load(self, stages: tuple[int, ...]) -> None:
        """Compile these stages, or read them from the cache, and enter them in the table."""
        with _lock:
            if _owners.setdefault(self.row, self.module) != self.module:
                raise RuntimeError(f"the kernels {self.module} and {_owners[self.row]} share a row; rename one")
            for stage in stages:
                if function := getattr(self, _STAGES[stage]):
                    _table[self.row, stage] = compiled(function, _SIGNATURES[stage]).address

    def __reduce__(self) -> tuple:
        return _loaded, (self.module,)


def _loaded(module: str) -> Kernel:
    """A kernel in another process, ready for the buffers that were pickled with it."""
    kernel = import_module(module).KERNEL
    kernel.load(OF_LIKELIHOOD)
    return kernel


@intrinsic
def _table_start(_: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        table = builder.module.globals.get(_SYMBOL) or ir.GlobalVariable(builder.module, ir.IntType(64), _SYMBOL)
        return builder.ptrtoint(table, ir.IntType(64))

    return types.int64(), generate


@intrinsic
def _call(_: Any, address: Any, block: Any, subject: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(context.get_value_type(types.none), [each.type for each in args[1:]])
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), args[1:])

    return types.none(types.int64, block, subject), generate


@inline
def stage_of(stage: int, block: Any) -> int:
    """The address of one of a block's stages, or zero if it has none."""
    return integers(_table_start())[block.kernel * _COLUMNS + stage]


@inline
def run(stage: int, block: Any, subject: Any) -> None:
    if stage_of(stage, block):
        _call(stage_of(stage, block), block, subject)


@inline
def each_block(stage: int, job: Any) -> None:
    for index in range(plan_at(job.plan).blocks):
        run(stage, block_of(job, index), job)


@intrinsic
def lend(_: Any, generator: Any) -> Any:
    """An address from which stages can use a NumPy generator, until the calling function returns."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        borrowed = cgutils.create_struct_proxy(_GENERATOR)(context, builder, value=args[0])
        borrowed.meminfo = cgutils.get_null_value(borrowed.meminfo.type)  # The caller keeps it alive.
        return builder.ptrtoint(borrowed._getpointer(), ir.IntType(64))

    return types.int64(generator), generate


@intrinsic
def generator_at(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], context.get_value_type(_GENERATOR).as_pointer()))

    return _GENERATOR(types.int64), generate
