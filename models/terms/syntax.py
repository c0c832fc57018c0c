"""Terms as text. They are parsed against an allow-list and never executed, since saved fits carry them."""

import ast
import math
import warnings
from collections.abc import Callable, Mapping
from functools import lru_cache

from steersman.models import limits

OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.Pow: "power",
    ast.Lt: "less", ast.LtE: "at_most", ast.Gt: "greater", ast.GtE: "at_least", ast.Eq: "equal", ast.NotEq: "unequal",
    ast.And: "and", ast.Or: "or", ast.BitAnd: "and", ast.BitOr: "or", ast.Not: "not", ast.USub: "negate",
}  # fmt: skip
FUNCTIONS = {
    "abs": 1, "sign": 1, "sqrt": 1, "exp": 1, "log": 1, "tanh": 1, "sin": 1, "cos": 1,
    "min": 2, "max": 2, "fill": 2, "clip": 3, "centred": 1,
}  # fmt: skip
SHIFTS = ("lag", "diff", "rate")


@lru_cache(maxsize=4096)
def parse(term: str) -> ast.expr:
    """The checked syntax tree of a term. It is shared: do not change it."""
    limits.check(f"characters in the term {term[:30]!r}", len(term), limits.TERM_LENGTH)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(term.strip(), mode="eval").body
        _check(tree, 1)
    except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else error
        raise ValueError(f"cannot read the term {term!r}: {reason}") from None
    return tree


def checked(terms: object, what: str) -> tuple[str, ...]:
    """A list of terms, or a single one, as a tuple of valid terms."""
    terms = [terms] if isinstance(terms, str) else terms
    if not isinstance(terms, list | tuple) or not all(isinstance(term, str) for term in terms) or not terms:
        raise ValueError(f"{what} must be a list of terms such as ['1', 'lag(error, 2)'], not {terms!r}")
    limits.check(f"terms in {what}", len(terms), limits.TERMS)
    for term in terms:
        parse(term)
    return tuple(terms)


def column_of(node: ast.AST) -> str | None:
    """The column that a node names, as `error` or as `column("stick angle")`."""
    match node:
        case ast.Name(id=name):
            return name
        case ast.Call(func=ast.Name(id="column"), args=[ast.Constant(value=str(name))], keywords=[]):
            return name
    return None


def reference_to(column: str) -> str:
    """The term that reads a column, whatever its name."""
    try:
        if column_of(parse(column)) == column:
            return column
    except ValueError:
        pass
    return f"column({column!r})"


def operands(node: ast.AST) -> list[ast.expr]:
    """The terms that a checked node is made from."""
    match node:
        case ast.Call(func=ast.Name(id=name), args=args) if name != "column":
            return args[:1] if name in SHIFTS else args
        case ast.BinOp(left=left, right=right):
            return [left, right]
        case ast.Compare(left=left, comparators=others):
            return [left, *others]
        case ast.UnaryOp(operand=operand):
            return [operand]
        case ast.BoolOp(values=values):
            return values
    return []


def _check(node: ast.AST, depth: int) -> None:
    limits.check("levels of nesting", depth, limits.NESTING)
    match node:
        case _ if column_of(node) is not None:
            pass
        case ast.Constant(value=value) if (
            isinstance(value, str) or isinstance(value, int | float) and math.isfinite(value)
        ):
            pass
        case ast.BinOp(op=op) | ast.UnaryOp(op=op) | ast.BoolOp(op=op) | ast.Compare(ops=[op]) if type(op) in OPERATORS:
            pass
        case ast.Call(func=ast.Name(id=name)) if name in SHIFTS:
            shift_of(node, 1.0)
        case ast.Call(func=ast.Name(id=name), args=args, keywords=keywords):
            if name not in FUNCTIONS:
                raise ValueError(
                    f"there is no function {name!r}; there are {', '.join([*SHIFTS, *FUNCTIONS, 'column'])}"
                )
            if keywords or len(args) != FUNCTIONS[name]:
                raise ValueError(f"{name} takes {FUNCTIONS[name]} argument(s)")
            if name == "centred" and column_of(args[0]) is None:
                raise ValueError("centred takes a column, as in lag(centred(control), 1)")
        case _:
            raise ValueError(f"{ast.unparse(node)!r} is not part of the term language")
    for operand in operands(node):
        _check(operand, depth + 1)


def shift_of(call: ast.Call, dt: float | None) -> int:
    """How many samples a `lag`, `diff` or `rate` reaches back."""
    match call.args, call.keywords:
        case [_], []:
            return 1
        case [_, ast.Constant(value=int(samples))], []:
            limits.check("samples of lag", samples, limits.LAG)
            return samples
        case [_], [ast.keyword(arg="seconds", value=ast.Constant(value=int(seconds) | float(seconds)))] if seconds > 0:
            if dt is None:
                raise ValueError(f"{ast.unparse(call)} is in seconds, but the data has no time column")
            return max(1, math.floor(seconds / dt + 0.501))
    raise ValueError("a lag is a whole number of samples from 0, as in lag(x, 2), or a time, as in lag(x, seconds=0.2)")


def columns_in(term: str) -> list[str]:
    """The columns that a term reads, in order."""

    def walk(node: ast.expr) -> list[str]:
        column = column_of(node)
        return [column] if column is not None else [name for operand in operands(node) for name in walk(operand)]

    return list(dict.fromkeys(walk(parse(term))))


class _Rewriter(ast.NodeTransformer):
    def __init__(self, change: Callable[[ast.AST], ast.AST | None]) -> None:
        self.change, self.changed = change, False

    def visit(self, node: ast.AST) -> ast.AST:
        replacement = self.change(node)
        self.changed |= replacement is not None
        return self.generic_visit(node) if replacement is None else replacement


def _rewrite(term: str, change: Callable[[ast.AST], ast.AST | None]) -> str:
    rewriter = _Rewriter(change)
    tree = rewriter.visit(ast.parse(term.strip(), mode="eval"))
    return ast.unparse(tree) if rewriter.changed else term


def in_samples(term: str, dt: float | None) -> str:
    """The term with every time in seconds turned into a count of samples, one at least. Lags of lags add up."""

    def change(node: ast.AST) -> ast.AST | None:
        if not (isinstance(node, ast.Call) and node.keywords):
            return None
        inner = ast.parse(in_samples(ast.unparse(node.args[0]), dt), mode="eval").body
        samples = shift_of(node, dt)
        if isinstance(inner, ast.Call) and ast.unparse(node.func) == ast.unparse(inner.func) == "lag":
            samples += shift_of(inner, dt)
            inner = inner.args[0]
        return ast.Call(node.func, [inner, ast.Constant(samples)], [])

    return _rewrite(term, change) if "seconds" in term else term


def renamed(term: str, names: Mapping[str, str]) -> str:
    """The term reading other columns."""
    used = {old: new for old, new in names.items() if old in columns_in(term)}
    return _rewrite(term, lambda node: parse(reference_to(used[old])) if (old := column_of(node)) in used else None)
