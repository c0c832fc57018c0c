"""What a saved file holds, before it means anything, and that as a netCDF tree."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from steersman.models import limits
from steersman.storage.encoding_schema import plain

_MOST_NUMBERS = 10**9  # A compressed file can be small and yet unpack to more than memory holds.
_FOR_OTHERS = re.compile(r"params|posterior|rival_\d+")


@dataclass
class Document:
    """A file's contents as plain values and arrays.

    Attributes:
        facts: JSON, by root attribute.
        groups: Arrays, by group. A group's attributes are JSON too.
        shown: Groups in the user's units and names, for other programs. They are written, but never read.
    """

    version: int
    kind: str
    facts: dict[str, Any]
    groups: dict[str, xr.Dataset]
    shown: dict[str, xr.Dataset] = field(default_factory=dict)

    def to_tree(self) -> xr.DataTree:
        root = xr.Dataset(attrs={"steersman_format": self.version, "kind": self.kind, **_as_json(self.facts)})
        groups = {name: group.assign_attrs(_as_json(group.attrs)) for name, group in self.groups.items()}
        return xr.DataTree.from_dict({"/": root, **self.shown, **groups})

    @classmethod
    def from_tree(cls, tree: xr.DataTree, newest: int) -> "Document":
        version = tree.attrs.get("steersman_format")
        if not isinstance(version, int | np.integer) or version < 1:
            raise ValueError("it was not written by steersman")
        if version > newest:
            raise ValueError(f"it has format {version}, and this release reads up to {newest}; upgrade steersman")
        groups = {name: node.to_dataset() for name, node in tree.children.items() if not _FOR_OTHERS.fullmatch(name)}
        sizes = [array.size for group in groups.values() for array in group.variables.values()]
        limits.check("numbers in the file", sum(sizes), _MOST_NUMBERS)
        for group in groups.values():
            group.load().attrs = {key: json.loads(text) for key, text in group.attrs.items()}
        facts: dict[str, Any] = {key: json.loads(tree.attrs[key]) for key in ("encoding", "label") if key in tree.attrs}
        return cls(int(version), tree.attrs["kind"], facts, groups)


def _as_json(facts: dict) -> dict[str, str]:
    return {key: json.dumps(plain(value)) for key, value in facts.items()}
