"""The names of a tracking loop's signals. With several axes each takes a suffix: `control_x`, `control_y`."""

from collections.abc import Iterable, Mapping
from typing import Any

SIGNALS = ("reference", "output", "control", "error", "disturbance")


def on_axis(signal: str, axis: str) -> str:
    """The column that holds a signal on an axis. The only axis of a plain loop is named ""."""
    return f"{signal}_{axis}" if axis else signal


def split_axis(column: str) -> tuple[str, str]:
    """A column's signal and axis: `("control", "x")` for `control_x`. A column that is no signal has no axis."""
    signal, _, axis = column.partition("_")
    return (signal, axis) if axis and signal in SIGNALS else (column, "")


def axes_in(columns: Iterable[object], signal: str = "control") -> list[str]:
    """The axes that have a signal: `[""]` if there is a plain `control`, or else those of `control_x`, `control_y`."""
    names, prefix = [str(column) for column in columns], f"{signal}_"
    return [""] if signal in names else [name.removeprefix(prefix) for name in names if name.startswith(prefix)]


def error_sources(column: str) -> tuple[str, str] | None:
    """The reference and the output behind an error column, or None for any other column."""
    signal, axis = split_axis(column)
    return (on_axis("reference", axis), on_axis("output", axis)) if signal == "error" else None


def derivable_errors(columns: Iterable[object]) -> list[str]:
    """The error of each axis that has both a reference and an output."""
    names = [str(column) for column in columns]
    axes = [axis for signal, axis in map(split_axis, names) if signal == "reference"]
    return [on_axis("error", axis) for axis in axes if on_axis("output", axis) in names]


def derive_error(column: str, signals: Mapping[str, Any] | Any) -> Any:
    """An error column's values, reference less output, from a DataFrame or from one sample's numbers."""
    axis = split_axis(column)[1]
    return signals[on_axis("reference", axis)] - signals[on_axis("output", axis)]
