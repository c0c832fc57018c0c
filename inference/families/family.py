"""The seam for distributions. A *block* is one regression, and its *family* knows all that is particular to it.

An emission in `models/families/NAME.py` has its family in `inference/families/NAME.py`, as `FAMILY`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from steersman.inference.encoding.design import Design
from steersman.inference.encoding.scaling import Baseline, Basis
from steersman.inference.kernels.records import INITIAL, MOVE, PLAIN
from steersman.inference.kernels.stages import Kernel
from steersman.inference.parameters.parameter import Link, Parameter
from steersman.inference.parameters.transform import TransformBuilder
from steersman.models.data.device import Device
from steersman.models.families.emission import Emission
from steersman.models.model import Model
from steersman.models.terms.program import Columns

INTERCEPT = Columns(("1",), (-1,), ("1",), (0,), (), ())
UNSCALED = Basis(np.eye(1), (None,))
_NO_DEVICE = Device(0.0, False, False, -np.inf, np.inf, -np.inf, np.inf)
_NO_BASELINE = Baseline(0.0, 1.0, np.zeros(0), 1.0, np.eye(0))


@dataclass(frozen=True, eq=False)
class Extra:
    """One of a block's parameters besides its gains. Users read `link(natural + offset)`.

    Attributes:
        mean, spread: Of its normal prior, on the natural scale.
        start: Where EM starts it, and `step` how EM moves it.
        dim, labels: Its own dimension, if it has one.
        by_mode: False if the modes always share it.
        held: Its natural value, if the family itself fixes it.
        named: False if users read it only through another parameter.
        joint: True if its prior is among those of `gain_priors`.
        shared_as, shift: Blocks of other responses with this key share it, with natural values `shift` apart.
    """

    name: str
    link: Link
    mean: float
    spread: float
    start: float = 0.0
    step: int = PLAIN
    dim: str = ""
    labels: Sequence = ()
    offset: Any = 0.0
    floor: float = 0.0
    by_mode: bool = True
    held: float | None = None
    shared_as: Hashable = None
    shift: float = 0.0
    named: bool = True
    joint: bool = False

    @property
    def size(self) -> int:
        return len(self.labels) - self.link.gained if self.dim else 1


class Scales(NamedTuple):
    """What the training data say of a numeric response."""

    response: str
    device: Device
    baseline: Baseline


@dataclass(frozen=True, eq=False)
class Block:
    """The initial distribution, the moves out of a mode, or one response in one mode.

    Attributes:
        fixed, shared: By term or by the name of an extra, as they hold in this mode.
        outcomes, allowed: The labels of a choice, and which of them can happen.
        reference: The outcome whose logit is held at zero.
        chances: The outcomes' probabilities, if they are fixed.
        sharers: The responses that have this block's noise, itself included.
        natural: Its parameters' positions: (outcome, term) for a softmax, and otherwise the gains and then the extras.
    """

    family: "Family"
    role: int
    mode: int
    model: Model
    columns: Columns = INTERCEPT
    basis: Basis = UNSCALED
    response: str = ""
    emission: Any = None
    fixed: Mapping[str, Any] = field(default_factory=dict)
    shared: Sequence[str] = ()
    outcomes: Sequence = ()
    allowed: tuple[bool, ...] = ()
    reference: int = 0
    chances: Sequence[float] | None = None
    device: Device = _NO_DEVICE
    baseline: Baseline = _NO_BASELINE
    sharers: Sequence[Scales] = ()
    noise_columns: Columns | None = None
    noise_basis: Basis | None = None
    natural: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=int))
    extras: Mapping[Extra, np.ndarray] = field(default_factory=dict)

    @property
    def softmax(self) -> bool:
        return self.natural.ndim == 2

    @property
    def terms(self) -> int:
        return len(self.columns.labels)

    @property
    def gains(self) -> np.ndarray:
        return self.natural[: self.terms]

    @property
    def subject(self) -> str:
        return {INITIAL: "the start", MOVE: "the moves"}.get(self.role, repr(self.response))

    @property
    def title(self) -> str:
        return self.subject + ("" if self.role == INITIAL else f" in mode {self.model.mode_names[self.mode]}")

    def extra(self, name: str) -> np.ndarray:
        """The positions of one of the extras; none if the block lacks it."""
        return next((own for extra, own in self.extras.items() if extra.name == name), self.natural[:0].ravel())


class Start(NamedTuple):
    """How a mode's laws start: how far from the baseline, with how much noise, and whether holding still."""

    rng: np.random.Generator
    reach: float
    log_noise: float
    still: bool


class Starter(NamedTuple):
    """`fresh(natural, start)` writes a block's start. `nudge(natural, change)` scales its part of a random change."""

    fresh: Callable[[np.ndarray, Start], None] = lambda natural, start: None
    nudge: Callable[[np.ndarray, np.ndarray], None] = lambda natural, change: None


class Naming(NamedTuple):
    """Endings for a response's parameters: `own` beside other responses, and `alike` beside others of its family."""

    naturals: int
    own: str = ""
    alike: str = ""


class Family(ABC):
    """A distribution. Its *law* at a sample is the few numbers that its kernel gives, along the last axis."""

    LINEAR = False  # Whether the response is its terms times its gains, plus noise. Such responses share their arrays.
    NOISY = False  # Whether its gains and `noise` are measured against its baseline.
    GAINS_ARE = "log odds"  # in a figure's words

    # From the training data

    def basis(self, emission: Any, columns: Columns, terms: np.ndarray, rows: np.ndarray, unit: float | None) -> Basis:
        """How its terms are standardised. `unit` is the prior's `context_scale`."""
        raise NotImplementedError

    def device(self, emission: Any, values: np.ndarray, grid: float | None) -> Device:
        """Of a numeric response, from all its recorded values."""
        raise NotImplementedError

    def baselines(
        self, emission: Any, columns: Columns, basis: Basis, design: Design, values: Mapping[str, np.ndarray],
        devices: Mapping[str, Device],
    ) -> dict[str, Baseline]:  # fmt: skip
        """Of each numeric response, from its `values` at the design's samples."""
        raise NotImplementedError

    # Its parameters

    def place(self, block: Block, builder: TransformBuilder) -> Block:
        """The block with its `natural` parameters."""
        return block

    def gain_priors(self, block: Block) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """The positions, mean and precision of each normal prior on its gains, as if none were fixed."""
        yield from ()

    def named(self, blocks: Sequence[Block], naming: Naming) -> dict[str, Parameter]:
        """The parameters of one response in every mode, or of all the `LINEAR` ones."""
        return {}

    def starter(self, block: Block) -> Starter:
        return Starter()

    def order_key(self, block: Block, natural: np.ndarray) -> float:
        """Modes are numbered by this, rising."""
        return 0.0

    def width(self, block: Block, natural: np.ndarray) -> float:
        """Its usual spread, on any scale that all operators share; 1 if that follows from its gains."""
        return 1.0

    def narrowness(self, block: Block, natural: np.ndarray) -> float:
        """Its usual spread as a share of the baseline's, if nothing stops that from shrinking further; or else 1."""
        return 1.0

    # Its distribution

    @abstractmethod
    def kernel(self, block: Block) -> Kernel:
        """Its compiled stages."""

    def fields(self, block: Block) -> dict[str, float]:
        """Those fields of the kernel's `BLOCK` that only this family can give."""
        return {}

    def law_size(self, block: Block) -> int:
        return len(block.outcomes)

    def split(self, block: Block, law: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The probability below, at and above each recorded value, and then its likelihood. By default, of a choice."""
        side = np.sign(np.arange(law.shape[-1]) - values[:, None])
        return np.array([(law * (side == each)).sum(axis=-1) for each in (-1, 0, 1, 0)])

    def mean(self, block: Block, law: np.ndarray) -> np.ndarray:
        """Of a numeric response. A choice gives the chance of each outcome, which is its law."""
        return law


def family_of(emission: Emission) -> Family:
    name = type(emission).__module__.rpartition(".")[2]
    return import_module(f"{__package__}.{name}").FAMILY
