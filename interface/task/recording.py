"""Run the tracking task and write each sample as it happens."""

import csv
import math
import os
import re
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np

from steersman.inference.simulation.stepping import step
from steersman.models.plants.discrete import DiscretePlant
from steersman.models.plants.dynamics import FlyingBrick, as_plant
from steersman.models.plants.references import Reference, StepsAndRamps
from steersman.storage.writing import file_stem

if TYPE_CHECKING:
    from steersman.task.window import Window

DT = 0.05
DEVICES = ("auto", "mouse", "joystick")
COLUMNS = ("operator", "run", "time", "reference", "output", "control", "clock", "late", "unfocused")

_LONGEST_RUN = 24 * 3600  # seconds
# Full stick gives the brick 3.3 rad/s², enough to cross the screen in under a second.
_BRICK_TRAVEL = 0.15

type Observer = Callable[[dict[str, float]], Mapping[str, float] | None]


@dataclass(frozen=True)
class RecordedRun:
    """One run's file, its number of samples, how many of them came late, and whether it ran to its end.

    `unfocused` counts the samples at which the window had lost the mouse, so that the control was not the operator's.
    """

    path: Path
    run: int
    samples: int
    late: int
    complete: bool
    unfocused: int = 0


def record(
    out: str | os.PathLike,
    *,
    operator: str = "operator",
    runs: int = 5,
    seconds: float = 90.0,
    device: str = "auto",
    seed: int | None = None,
    plant: Any = None,
    observer: Callable[[], Observer | None] | None = None,
    reference: Reference | None = None,
    travel: float | None = None,
    countdown: float = 3.0,
) -> list[RecordedRun]:
    """Open the tracking task in a window and write one CSV file a run. Escape or closing the window stops it.

    Args:
        out: The folder for the files. Run numbers carry on from the operator's files already there.
        operator: Who is flying.
        runs: How many runs to record.
        seconds: The length of each.
        device: "mouse", "joystick", or "auto" for a joystick when one is plugged in.
        seed: With the run's number, fixes its reference, so that every operator can get the same ones.
        plant: Any plant with one axis. The default is the flying brick.
        observer: Called before each run. What it returns is called with every sample (`time`, `reference`, `output`,
            `error`, `control`), and may return each mode's probability by name, which the window shows.
        reference: What to track. The default is `StepsAndRamps()`.
        travel: The control at full stick: by default 0.15 for the brick and 1 for other plants.
        countdown: Seconds before each run.

    Returns:
        What was recorded, including a run that was cut short.
    """
    plant = FlyingBrick() if plant is None else as_plant(plant)
    if travel is None:
        travel = _BRICK_TRAVEL if isinstance(plant, FlyingBrick) else 1.0
    for valid, expected, given in (
        (str(operator).strip(), "operator must be a name", operator),
        (isinstance(runs, int | np.integer) and runs >= 1, "runs must be a whole number, 1 or more", runs),
        (DT <= seconds <= _LONGEST_RUN, f"seconds must be from {DT} to {_LONGEST_RUN:,}", seconds),
        (device in DEVICES, f"device must be one of {', '.join(DEVICES)}", device),
        (seed is None or seed >= 0, "seed must be zero or more", seed),
        (0 < travel < math.inf, "travel must be positive", travel),
        (0 <= countdown < math.inf, "countdown must be zero or more seconds", countdown),
    ):
        if not valid:
            raise ValueError(f"{expected}, not {given!r}")
    discrete = plant.discretise(DT)
    if discrete.axes != 1:
        raise ValueError(f"the task has one axis, but the plant has {discrete.axes}")
    # Any compiling happens here, where it cannot make a frame late.
    step(discrete, discrete.rest(), np.zeros((1, 1)), np.zeros((1, 1)))
    full_stick = travel * (float(plant.signs(DT)[0]) or 1.0)

    def target(run: int) -> np.ndarray:
        rng = np.random.default_rng(None if seed is None else [seed, run])
        return (reference or StepsAndRamps()).generate(round(seconds / DT), DT, rng)

    # One scale for the whole sitting, or the display's gain would change from run to run.
    view = max(0.6, 1.5 * float(np.abs(target(0)).max()))
    folder, recorded = Path(out), list[RecordedRun]()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ValueError(f"cannot make the folder {folder}: {error.strerror}") from None
    with closing(_open_window(device, view)) as window:
        for index in range(runs):
            caption = f"{operator}, run {index + 1} of {runs}"
            observe = observer() if observer else None
            if not _count_down(window, countdown, caption):
                break
            with _new_run(folder, operator) as (run, file):
                signal, samples, late, unfocused = target(run), 0, 0, 0
                writer = csv.DictWriter(file, COLUMNS, extrasaction="ignore", lineterminator="\n")
                writer.writeheader()
                for row in _fly(window, discrete, signal, full_stick, observe, caption):
                    writer.writerow({"operator": operator, "run": run, **row})
                    samples, late, unfocused = samples + 1, late + int(row["late"]), unfocused + int(row["unfocused"])
            if samples:
                recorded.append(RecordedRun(Path(file.name), run, samples, late, samples == len(signal), unfocused))
            else:
                Path(file.name).unlink()
            if samples < len(signal):
                break
    for each in (each for each in recorded if each.unfocused):
        warnings.warn(
            f"{each.path}: the window lost the mouse for {each.unfocused:,} of {each.samples:,} samples. "
            "Record the run again, or keep only its rows where unfocused is 0.",
            stacklevel=2,
        )
    return recorded


def _open_window(device: str, view: float) -> "Window":
    try:
        from steersman.task.window import Window
    except ImportError as error:
        raise ValueError("recording needs pygame-ce: install steersman with its extra, 'steersman[record]'") from error
    return Window(device, view)


@contextmanager
def _new_run(folder: Path, operator: str) -> Iterator[tuple[int, TextIO]]:
    """The operator's next run number and its new file, which passes on each line as it is written."""
    prefix = f"{file_stem(operator)}_run"
    taken = (re.fullmatch(rf"{re.escape(prefix)}(\d+)\.csv", path.name) for path in folder.iterdir())
    for run in count(1 + max((int(match[1]) for match in taken if match), default=0)):
        try:
            file = (folder / f"{prefix}{run:03}.csv").open("x", buffering=1, encoding="utf-8", newline="")
        except FileExistsError:
            continue
        except OSError as error:
            raise ValueError(f"cannot write in {folder}: {error.strerror}") from None
        with file:
            yield run, file
            os.fsync(file.fileno())
        return


def _frames() -> Iterator[tuple[float, bool]]:
    """Wait for each frame, and give the seconds since the first and whether it is over half a step late."""
    began = due = time.perf_counter()
    while True:
        time.sleep(max(0.0, due - time.perf_counter()))
        now = time.perf_counter()
        late = now - due > DT / 2
        yield now - began, late
        # After a stall the schedule moves: catching up would run the plant faster than the operator can see.
        due = (now if late else due) + DT


def _count_down(window: "Window", seconds: float, caption: str) -> bool:
    """Count down to a run. False if the operator quit."""
    window.centre()
    for frames_left, _ in zip(range(round(seconds / DT), 0, -1), _frames(), strict=False):
        if (stick := window.read()) is None:
            return False
        window.draw(0.0, 0.0, stick, caption, count=math.ceil(round(frames_left * DT, 6)))
    return True


def _fly(
    window: "Window",
    discrete: DiscretePlant,
    signal: np.ndarray,
    full_stick: float,
    observe: Observer | None,
    caption: str,
) -> Iterator[dict[str, float]]:
    """Each sample of one run, until its end or until the operator quits."""
    state, previous = discrete.rest(), np.zeros((1, 1))
    for index, (reference, (clock, late)) in enumerate(zip(signal.tolist(), _frames(), strict=False)):
        if (stick := window.read()) is None:
            return
        control = round(stick * full_stick, 12) + 0.0
        current = np.array([[control]])
        output = float(step(discrete, state, previous, current)[0, 0])
        previous = current
        sample = {
            "time": round(index * DT, 6),
            "reference": reference,
            "output": output,
            "error": reference - output,
            "control": control,
        }
        # Handed over before the observer runs, so that its failure cannot lose the sample.
        yield {**sample, "clock": round(clock, 4), "late": int(late), "unfocused": int(window.unfocused)}
        left = math.ceil(round((len(signal) - index) * DT, 6))
        window.draw(reference, output, stick, f"{caption}, {left} s left", modes=observe(sample) if observe else None)
