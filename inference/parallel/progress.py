"""Progress bars, shown only on a terminal or in a notebook, and only once work has proved long."""

import sys
from typing import Any

from steersman.inference.parallel.threads import ALLOWANCE


def progress_bar(description: str, total: int | None, show: bool | None, unit: str = "it") -> Any:
    """A tqdm bar on stderr. `show=None` decides by whether a person is watching; jobs leave it to their batch."""
    from tqdm import tqdm

    allowance = ALLOWANCE.get()
    watched = ("ipykernel" in sys.modules or sys.stderr.isatty()) and (allowance is None or allowance.progress)
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        delay=1.5,
        leave=False,
        disable=not (watched if show is None else show),
    )
