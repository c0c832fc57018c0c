"""An encoding as the JSON of a saved file.

Each table maps a key in the file to the attribute that it fills. Keys belong to the format: when a class or a field is
renamed, only the right-hand side changes. A new key needs a value for older files, which `migrations` gives it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from steersman.inference.encoding.effects import Effects
from steersman.inference.encoding.encoding import Encoding
from steersman.inference.encoding.scaling import Baseline, Basis
from steersman.inference.hierarchy.units import Units
from steersman.models import checks, limits
from steersman.models.data.device import Device
from steersman.models.families.emission import Emission, family_named
from steersman.models.model import Model
from steersman.models.priors import VirtualCounts
from steersman.models.terms import syntax
from steersman.models.terms.program import Vocabulary


def plain(value: Any) -> Any:
    """A value as JSON holds it. Keys become the text that `checks.position` matches them by."""
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


@dataclass(frozen=True)
class Value:
    """Something that JSON holds as it is. `read(value, key)` checks it, unless its owner's constructor does."""

    read: Callable[[Any, str], Any] = lambda value, _: value
    write: Callable[[Any], Any] = plain


@dataclass(frozen=True)
class Record:
    """An object, with `{key: (attribute, how it is held)}`."""

    build: type
    fields: Mapping[str, tuple[str, "Value | Record"]]

    def write(self, record: Any) -> dict[str, Any]:
        return {key: held.write(getattr(record, name)) for key, (name, held) in self.fields.items()}

    def read(self, saved: Any, what: str) -> Any:
        if not isinstance(saved, dict) or saved.keys() != self.fields.keys():
            raise ValueError(f"its {what} must have exactly the keys {', '.join(self.fields)}")
        return self.build(**{name: held.read(saved[key], key) for key, (name, held) in self.fields.items()})


def optional(held: Value | Record) -> Value:
    return Value(
        lambda saved, key: None if saved is None else held.read(saved, key),
        lambda value: None if value is None else held.write(value),
    )


def list_of(held: Value | Record) -> Value:
    return Value(
        lambda saved, key: tuple(held.read(each, key) for each in saved), lambda values: list(map(held.write, values))
    )


def by_name(held: Value | Record) -> Value:
    return Value(
        lambda saved, key: {name: held.read(each, key) for name, each in saved.items()},
        lambda values: {name: held.write(each) for name, each in values.items()},
    )


def _number(value: Any, key: str) -> float:
    if not isinstance(value, Real) or value != value:
        raise ValueError(f"its {key} must be a number, not {value!r}")
    return float(value)


def _flag(value: Any, key: str) -> bool:
    if value not in (True, False):
        raise ValueError(f"its {key} must be true or false, not {value!r}")
    return bool(value)


def _array(value: Any, key: str) -> np.ndarray:
    array = np.array(value, dtype=float)
    if not np.isfinite(array).all():
        raise ValueError(f"its {key} must hold finite numbers")
    return array


AS_IS, NUMBER, FLAG, ARRAY = Value(), Value(_number), Value(_flag), Value(_array)
MASK = Value(lambda value, key: _array(value, key) > 0)
POSITIVE, LABELS = Value(checks.positive), Value(checks.labels)
SIZE = Value(lambda value, key: checks.positive(value, key, or_zero=True))


def _emission_record(family: type[Emission]) -> Record:
    """Each family lists its own keys, which are its public arguments."""
    return Record(family, {key: (key, AS_IS) for key in family.SAVED})


def _write_emission(emission: Emission) -> dict[str, Any]:
    return {"family": emission.FAMILY, **_emission_record(type(emission)).write(emission)}


def _read_emission(saved: Any, what: str) -> Any:
    record = _emission_record(family_named(saved["family"]))
    return record.read({key: value for key, value in saved.items() if key != "family"}, what)


PRIOR = Record(
    VirtualCounts,
    {
        "transitions": ("transitions", AS_IS),
        "initial": ("initial", AS_IS),
        "observations": ("observations", AS_IS),
        "gains": ("gains", AS_IS),
        "slope_sd": ("slope_sd", AS_IS),
        "noise_spread": ("noise_spread", AS_IS),
        "gain_sd": ("gain_sd", AS_IS),
        "noise_scale": ("noise_scale", AS_IS),
        "context_scale": ("context_scale", AS_IS),
    },
)
MODEL = Record(
    Model,
    {
        "modes": ("modes", AS_IS),
        "emissions": ("emissions", list_of(Value(_read_emission, _write_emission))),
        "context": ("context", AS_IS),
        "prior": ("prior", optional(PRIOR)),
        "forbidden": ("forbidden", AS_IS),
        "known": ("known", AS_IS),
        "categories": ("categories", AS_IS),
        "ranked_by": ("ranked_by", AS_IS),
        "exogenous": ("exogenous", AS_IS),
        "prune": ("prune", FLAG),
        "initial": ("initial", AS_IS),
        "transition": ("transition", AS_IS),
        "fixed": ("fixed", AS_IS),
        "shared": ("shared", AS_IS),
    },
)
VOCABULARY = Record(
    Vocabulary,
    {"dt": ("dt", optional(POSITIVE)), "levels": ("levels", by_name(LABELS)), "means": ("means", by_name(NUMBER))},
)
DEVICE = Record(
    Device,
    {
        "step": ("step", SIZE),
        "gridded": ("gridded", FLAG),
        "censored": ("censored", FLAG),
        "lower": ("lower", NUMBER),
        "upper": ("upper", NUMBER),
        "lowest": ("lowest", NUMBER),
        "highest": ("highest", NUMBER),
    },
)
BASELINE = Record(
    Baseline,
    {
        "centre": ("centre", NUMBER),
        "unit": ("unit", POSITIVE),
        "gains": ("gains", ARRAY),
        "noise": ("noise", SIZE),
        "gram": ("gram", ARRAY),
    },
)
BASIS = Record(Basis, {"matrix": ("matrix", ARRAY), "anchors": ("anchors", AS_IS), "centred": ("centred", FLAG)})
ENCODING = Record(
    Encoding,
    {
        "model": ("model", MODEL),
        "vocabulary": ("vocabulary", VOCABULARY),
        "categories": ("categories", by_name(LABELS)),
        "devices": ("devices", by_name(DEVICE)),
        "baselines": ("baselines", by_name(BASELINE)),
        "contexts": ("contexts", list_of(BASIS)),
        "emissions": ("emissions", list_of(BASIS)),
        "noises": ("noises", list_of(optional(BASIS))),
    },
)
EFFECTS = Record(
    Effects,
    {
        "terms": ("terms", Value(lambda terms, key: syntax.checked(terms, key) if terms else ())),
        "vocabulary": ("vocabulary", VOCABULARY),
        "means": ("means", ARRAY),
        "scales": ("scales", ARRAY),
        "within": ("within", MASK),
    },
)
_TABLE = Value(lambda columns, _: pd.DataFrame(columns), lambda frame: plain(frame.astype(object).to_dict("list")))
UNITS = Record(Units, {"labels": ("labels", _TABLE), "effects": ("effects", EFFECTS), "by": ("by", AS_IS)})


def write_encoding(encoding: Encoding) -> dict[str, Any]:
    return ENCODING.write(encoding)


def read_encoding(saved: Any) -> Encoding:
    """The inverse of `write_encoding`. Kernels trust the sizes in an encoding, so they are checked here."""
    encoding: Encoding = ENCODING.read(saved, "encoding")
    designer = encoding.designer
    bases = [*encoding.contexts, *encoding.emissions, *encoding.noises]
    for basis, columns in zip(bases, [*designer.contexts, *designer.emissions, *designer.noises], strict=True):
        size = len(columns.labels) if columns else 0
        if (basis.matrix.shape if basis else (0, 0)) != (size, size) or (basis and len(basis.anchors) > size):
            raise ValueError("its scales do not fit its terms")
    for values in encoding.categories.values():
        limits.check("categories", len(values), limits.CATEGORIES)
    numeric = set(encoding.model.responses) - set(encoding.categories)
    if not numeric == set(encoding.devices) == set(encoding.baselines):
        raise ValueError("its devices do not fit its responses")
    for emission, basis in zip(encoding.model.emissions, encoding.emissions, strict=True):
        for law in (encoding.baselines[name] for name in emission.responses if name in encoding.baselines):
            if (*law.gains.shape, *law.gram.shape) != (len(basis.matrix),) * 3:
                raise ValueError("its scales do not fit its terms")
    return encoding
