"""A feature family is a declaration: the fields that it crosses, and where its weights go."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from cyp_model.features.fields import FIELD_NAMES, Field, Level, level_of
from cyp_model.kernels.hashing import mix_all
from cyp_model.layout import AD_WIDTH, Target

Part = Literal["LB", "FM", "IM"]
PARTS: tuple[Part, ...] = ("LB", "FM", "IM")
FAMILY = np.dtype([("salt", "u8"), ("fields", "i8", 3), ("start", "i8"), ("width", "i8")], align=True)


def salt_of(name: str) -> np.uint64:
    return np.uint64(int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], "little"))


@dataclass(frozen=True)
class Family:
    name: str
    fields: tuple[int, ...] = ()  # up to three
    target: Target = Target.SLOT
    part: Part = "FM"

    @property
    def level(self) -> Level:
        level = level_of(self.fields)
        in_record = self.target.span(1)[0] < AD_WIDTH
        return Level.MATCH if level == Level.AD and not in_record else level

    def keys(self, *field_keys: np.ndarray) -> np.ndarray:
        """The keys that `cross` makes from these keys of the fields. The arrays broadcast."""
        keys = np.full(1, salt_of(self.name))
        for field_key in (*field_keys, 0, 0, 0)[:3]:
            keys = mix_all(keys ^ np.asarray(field_key, np.uint64))
        return keys

    def to_json(self) -> dict[str, Any]:
        fields = [FIELD_NAMES[field] for field in self.fields]
        return {"name": self.name, "fields": fields, "target": self.target.value, "part": self.part}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Family":
        fields = tuple(FIELD_NAMES.index(name) for name in stored["fields"])
        return cls(stored["name"], fields, Target(stored["target"]), PARTS[PARTS.index(stored["part"])])


def compile_families(families: Sequence[Family], max_depth: int) -> np.ndarray:
    """The declarations as kernels read them."""
    rows = [
        (salt_of(family.name), (*family.fields, *[Field.CONSTANT] * 3)[:3], *family.target.span(max_depth))
        for family in families
    ]
    return np.array(rows, FAMILY)
