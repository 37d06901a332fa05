"""One model, ready for the kernels."""

from functools import cached_property

from cyp_model.features.families import Family
from cyp_model.features.lines import Lines
from cyp_model.features.own_values import ValueEncoder
from cyp_model.format.loading import families_of, load_arrays, verify_arrays
from cyp_model.format.model import Model
from cyp_model.kernels.box import Box, box
from cyp_model.scoring.encoder import AdEncoder


class Snapshot:
    def __init__(self, model: Model, verify: bool) -> None:
        self.model = model
        self.arrays = load_arrays(model)
        if verify:
            verify_arrays(model, self.arrays)
        self.boxed = box(self.arrays)
        self.lines = Lines(model.schema)
        self.values = ValueEncoder(model.schema)
        self.added_names = frozenset(column.name for column in model.schema.added)
        placements = model.manifest.get("placements")
        self.placements = None if placements is None else frozenset(["", *placements])
        self.encoder = AdEncoder(model, self.boxed)
        self.max_depth = self.arrays.layout.max_depth
        # False for a model that was fitted to lists' totals, and for the paper preset.
        self.has_click_rates: bool = model.manifest["has_click_rates"]

    @cached_property
    def families_alone(self) -> dict[Family, Box]:
        """The model with each of its families and no other."""
        return {family: box(load_arrays(self.model, [family])) for family in families_of(self.model)}
