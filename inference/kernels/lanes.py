"""A Numba type of 32 doubles that move together, with arithmetic, comparisons and memory access.

It is an LLVM vector, which LLVM splits into whatever registers the CPU has. Being several registers wide, it hides
both instruction latency and the cost of loops whose lengths are known only at run time.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 32
ROW = 8 * WIDTH  # bytes
FOLD = 8  # Running sums keep this many doubles, so that more of them stay in cache.
SUM = 8 * FOLD  # bytes

_DOUBLE, _LONG, _INT = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
_VECTOR, _BITS, _FOLDED = ir.VectorType(_DOUBLE, WIDTH), ir.VectorType(_LONG, WIDTH), ir.VectorType(_DOUBLE, FOLD)
_FUSE = ("contract",)


class _Machine(types.Type):
    """A type that is one LLVM value."""


Lanes = _Machine("steersman.Lanes")
Mask = _Machine("steersman.Mask")
Rows = _Machine("steersman.Rows")  # A pointer to consecutive Lanes: `rows[i]` reads or writes, `rows + n` moves on.
_LAYOUTS = {Lanes: _VECTOR, Mask: ir.VectorType(ir.IntType(1), WIDTH), Rows: _VECTOR.as_pointer()}


@register_model(_Machine)
class _MachineModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _LAYOUTS[kind])


def _pick(builder: Any, first: Any, second: Any, positions: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, len(positions)), list(positions)))


def _widen(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == Lanes:
        return value
    single = builder.insert_element(_VECTOR(None), context.cast(builder, value, kind, types.float64), _INT(0))
    return _pick(builder, single, single, [0] * WIDTH)


def _bits(value: int) -> Any:
    return _BITS([value] * WIDTH)


def _define(function: Any, result: Any, operands: list[tuple], build: Any) -> None:
    """Give `function` a meaning for the listed operand types. A number beside Lanes is spread across them."""

    def resolve(*given: Any) -> Any:
        for wanted in operands:
            if all(isinstance(g, w) if isinstance(w, type) else g == w for g, w in zip(given, wanted, strict=True)):
                return result
        return None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def convert(value: Any, kind: Any) -> Any:
            if not isinstance(kind, types.Number):
                return value
            if signature.args[0] == Rows:
                return context.cast(builder, value, kind, types.int64)
            return _widen(context, builder, value, kind)

        return build(builder, *map(convert, args, signature.args))

    typers = {1: lambda a: resolve(a), 2: lambda a, b: resolve(a, b), 3: lambda a, b, c: resolve(a, b, c)}
    type_callable(function)(lambda _: typers[len(operands[0])])
    for wanted in operands:
        lower_builtin(function, *wanted)(lower)


def _absolute(builder: Any, value: Any) -> Any:
    return builder.bitcast(builder.and_(builder.bitcast(value, _BITS), _bits(2**63 - 1)), _VECTOR)


def _store(builder: Any, rows: Any, index: Any, value: Any) -> Any:
    builder.store(value, builder.gep(rows, [index]), align=8)
    return cgutils.get_null_value(ir.IntType(8).as_pointer())


_MIXED = [(Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)]
for _function, _in_place, _instruction in [
    (operator.add, operator.iadd, "fadd"),
    (operator.sub, operator.isub, "fsub"),
    (operator.mul, operator.imul, "fmul"),
    (operator.truediv, operator.itruediv, "fdiv"),
]:
    for _form in (_function, _in_place):
        _define(_form, Lanes, _MIXED, lambda b, x, y, name=_instruction: getattr(b, name)(x, y, flags=_FUSE))
for _function, _sign in [(operator.lt, "<"), (operator.gt, ">"), (operator.ge, ">="), (operator.eq, "==")]:
    _define(_function, Mask, _MIXED, lambda b, x, y, sign=_sign: b.fcmp_ordered(sign, x, y))
_define(operator.neg, Lanes, [(Lanes,)], lambda b, x: b.fneg(x))
_define(abs, Lanes, [(Lanes,)], _absolute)
_define(operator.or_, Mask, [(Mask, Mask)], lambda b, x, y: b.or_(x, y))
_define(operator.add, Rows, [(Rows, types.Integer)], lambda b, rows, count: b.gep(rows, [count]))
_define(operator.getitem, Lanes, [(Rows, types.Integer)], lambda b, rows, i: b.load(b.gep(rows, [i]), align=8))
_define(operator.setitem, types.none, [(Rows, types.Integer, Lanes)], _store)


def _primitive(result: Any, *operands: Any) -> Any:
    """Turn a function of an IR builder and its operands into a kernel function."""

    def declare(build: Any) -> Any:
        def name(*args: Any) -> Any:
            raise TypeError(f"{build.__name__} exists only inside kernels")

        name.__name__ = name.__qualname__ = build.__name__
        _define(name, result, list(operands), build)
        return name

    return declare


@_primitive(Lanes, (types.Number,))
def spread(builder: Any, value: Any) -> Any:
    """One number in every lane."""
    return value


@_primitive(Lanes, *[(Mask, *pair) for pair in [*_MIXED, (types.Number, types.Number)]])
def where(builder: Any, mask: Any, yes: Any, no: Any) -> Any:
    return builder.select(mask, yes, no)


@_primitive(Lanes, *_MIXED)
def larger(builder: Any, first: Any, second: Any) -> Any:
    """The larger of each pair; the first where either is NaN."""
    return builder.select(builder.fcmp_ordered(">", second, first), second, first)


@_primitive(Lanes, *_MIXED)
def smaller(builder: Any, first: Any, second: Any) -> Any:
    """The smaller of each pair; the first where either is NaN."""
    return builder.select(builder.fcmp_ordered("<", second, first), second, first)


@_primitive(Lanes, (Lanes,))
def root(builder: Any, value: Any) -> Any:
    """The square root."""
    function = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(_VECTOR, [_VECTOR]), f"llvm.sqrt.v{WIDTH}f64"
    )
    return builder.call(function, [value])


@_primitive(types.boolean, (Mask,))
def anywhere(builder: Any, mask: Any) -> Any:
    return builder.icmp_unsigned("!=", builder.bitcast(mask, ir.IntType(WIDTH)), ir.IntType(WIDTH)(0))


@_primitive(Lanes, (Lanes, types.Number))
def shift_up(builder: Any, value: Any, first: Any) -> Any:
    """Each lane takes the value of the one before; lane 0 takes `first`."""
    return _pick(builder, value, first, [WIDTH, *range(WIDTH - 1)])


@_primitive(Lanes, (Lanes, types.Number))
def shift_down(builder: Any, value: Any, last: Any) -> Any:
    """Each lane takes the value of the one after; the last lane takes `last`."""
    return _pick(builder, value, last, range(1, WIDTH + 1))


@_primitive(Lanes, (Lanes,))
def exponent_from_low_bits(builder: Any, value: Any) -> Any:
    """The double whose exponent field is the low 11 bits of `value`, and whose fraction is zero."""
    return builder.bitcast(builder.shl(builder.bitcast(value, _BITS), _bits(52)), _VECTOR)


@_primitive(Lanes, (Lanes,))
def exponent_in_low_bits(builder: Any, value: Any) -> Any:
    """2**52 plus the exponent field of a positive `value`."""
    field = builder.lshr(builder.bitcast(value, _BITS), _bits(52))
    return builder.bitcast(builder.or_(field, _bits(0x433 << 52)), _VECTOR)


@_primitive(Lanes, (Lanes,))
def fraction(builder: Any, value: Any) -> Any:
    """`value` scaled by a power of two into [1, 2)."""
    field = builder.and_(builder.bitcast(value, _BITS), _bits(2**52 - 1))
    return builder.bitcast(builder.or_(field, _bits(0x3FF << 52)), _VECTOR)


@intrinsic
def rows(_: Any, address: Any) -> Any:
    return Rows(types.int64), lambda context, builder, signature, args: builder.inttoptr(args[0], _LAYOUTS[Rows])


@intrinsic
def polynomial(_: Any, value: Any, coefficients: Any) -> Any:
    """Horner's rule, unrolled, highest power first."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total, *rest = (_widen(context, builder, c, types.float64) for c in cgutils.unpack_tuple(builder, args[1]))
        for coefficient in rest:
            total = builder.fadd(builder.fmul(total, args[0], flags=_FUSE), coefficient, flags=_FUSE)
        return total

    return Lanes(Lanes, coefficients), generate


@intrinsic
def accumulate(_: Any, address: Any, index: Any, first: Any, second: Any) -> Any:
    """Add `first * second` to running sum number `index`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        slot = builder.gep(builder.inttoptr(args[0], _FOLDED.as_pointer()), [args[1]])
        factors = [_widen(context, builder, args[i], signature.args[i]) for i in (2, 3)]
        total = builder.load(slot, align=8)
        for start in range(0, WIDTH, FOLD):
            a, b = (_pick(builder, factor, factor, range(start, start + FOLD)) for factor in factors)
            total = builder.fadd(builder.fmul(a, b, flags=_FUSE), total, flags=_FUSE)
        builder.store(total, slot, align=8)
        return context.get_dummy_value()

    return types.none(types.int64, types.int64, first, second), generate
