"""A feature family is a declaration: the fields that it crosses, and where its weights go."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from cyp_model.features.arrays import frozen
from cyp_model.features.fields import Stage, stage_of
from cyp_model.features.terms import RECORD_TARGETS, Target
from cyp_model.kernels.hashing import mix_all, salt_of

Part = Literal["LB", "FM", "IM"]
PARTS: tuple[Part, ...] = ("LB", "FM", "IM")
MAX_CROSSED_FIELDS = 3
_COMPILED = np.dtype(
    [("salt", "u8"), ("fields", "i8", MAX_CROSSED_FIELDS), ("start", "i8"), ("width", "i8")], align=True
)
DENSE_FAMILY = np.dtype(  # `first` is where its table starts in a model's `dense_weights`.
    [("family", _COMPILED), ("key_counts", "u8", MAX_CROSSED_FIELDS), ("first", "u8")], align=True
)


@dataclass(frozen=True)
class Family:
    name: str
    fields: tuple[str, ...] = ()
    target: Target = Target.SLOT
    part: Part = "FM"

    @cached_property
    def stage(self) -> Stage:
        """When its weights are looked up."""
        stage = stage_of(self.fields)
        return Stage.MATCH if stage == Stage.AD and self.target not in RECORD_TARGETS else stage

    def keys(self, *field_keys: np.ndarray) -> np.ndarray:
        """The keys that `cross` makes from these keys of the fields. The arrays broadcast."""
        keys = np.full(1, salt_of(self.name))
        for field_key in _padded(field_keys, 0):
            keys = mix_all(keys ^ np.asarray(field_key, np.uint64))
        return keys

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"fields": list(self.fields), "target": self.target.value}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Family":
        part = PARTS[PARTS.index(stored["part"])]
        return cls(stored["name"], tuple(stored["fields"]), Target(stored["target"]), part)


def compile_families(
    families: Sequence[Family], field_names: Sequence[str], position_count: int
) -> np.ndarray:
    """A row for each family, as kernels read it."""
    rows = []
    for family in families:
        fields = [field_names.index(name) for name in _padded(family.fields, "constant")]
        start = family.target.start(position_count)
        rows.append((salt_of(family.name), fields, start, family.target.width(position_count)))
    return np.array(rows, _COMPILED)


def fields_of_matches(compiled: np.ndarray, field_names: Sequence[str]) -> dict[str, Any]:
    """A model's `search_fields` and `ad_fields`, from the compiled families of the match stage."""
    fields = np.unique(compiled["fields"])
    of_search = np.array([stage_of([field_names[field]]) == Stage.SEARCH for field in fields], bool)
    return {"search_fields": frozen(fields[of_search]), "ad_fields": frozen(fields[~of_search])}


def _padded(items: Sequence[Any], filler: Any) -> list[Any]:
    return [*items, *[filler] * (MAX_CROSSED_FIELDS - len(items))]
