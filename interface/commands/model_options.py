"""The options that choose a model."""

import argparse
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import steersman as sm
from steersman.commands.common import count
from steersman.commands.trust import add_trust_options, trust_settings

if TYPE_CHECKING:
    from steersman.models.model import Model

_READY_MADE = {"controller": "controller", "paper": "paper_controller"}


def add_model_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `model_from` reads."""
    add = parser.add_argument_group("the model").add_argument
    add("--model", default="controller", metavar="NAME", help="controller (the default), paper, trust, or a TOML file")
    add("--modes", type=count, metavar="N", help="how many modes")
    add("--delay", type=count, metavar="SAMPLES", help="the reaction delay")
    add_trust_options(parser)


def add_runs_vary(parser: argparse.ArgumentParser) -> None:
    """Add `--runs-vary`, which `names_from` reads."""
    purpose = "the parameters that differ between an operator's runs: all (the default), none, or such as gains,noise"
    parser.add_argument("--runs-vary", default="all", metavar="NAMES", help=purpose)


def add_level_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `levels_from` reads."""
    add = parser.add_argument_group("people and conditions").add_argument
    add("--operators-vary", metavar="NAMES", help="with --pooling partial, the parameters in which people differ")
    purpose = "a label that moves the parameters: plant, centred(run), or for some only arm:transition; repeatable"
    add("--effect", action="append", default=[], metavar="TERM[:NAMES]", help=purpose)


def levels_from(args: argparse.Namespace) -> dict[str, Any]:
    """Those options of `sample` and `compare` that were given."""
    pairs = (item.rpartition(":")[::2] if ":" in item else (item, "all") for item in args.effect)
    given = {"effects": {term: names_from(names) for term, names in pairs}} if args.effect else {}
    return given | ({"operators_vary": names_from(args.operators_vary)} if args.operators_vary else {})  # type: ignore[dict-item]


def names_from(text: str) -> bool | list[str]:
    """Every parameter, none, or some by name."""
    return text == "all" if text in ("all", "none") else [name.strip() for name in text.split(",")]


def model_from(args: argparse.Namespace) -> "Model":
    """The model that the options describe."""
    trust = trust_settings(args, wanted=args.model == "trust")
    return named_model(args.model, modes=args.modes, delay=args.delay, trust=trust)


def named_model(name: str, *, modes: int | None = None, delay: int | None = None, trust: dict | None = None) -> "Model":
    """A ready-made model by its name, or the one in a TOML file."""
    given: dict[str, Any] = {key: value for key, value in {"modes": modes, "delay": delay}.items() if value is not None}
    if name == "trust":
        if delay is not None:
            raise ValueError("--delay does not apply to --model trust")
        return sm.trust_model(**(trust or {}) | given)
    if name in _READY_MADE:
        return getattr(sm, _READY_MADE[name])(**given)
    if not Path(name).is_file():
        raise ValueError(f"--model takes {', '.join(_READY_MADE)}, trust or a TOML file, and there is no file {name!r}")
    if given:
        raise ValueError(f"--{next(iter(given))} applies to the ready-made models; edit {name} instead")
    try:
        return sm.Model.from_dict(tomllib.loads(Path(name).read_text(encoding="utf-8-sig")))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{name}: {error}") from None
