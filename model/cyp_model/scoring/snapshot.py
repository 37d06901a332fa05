"""One model, ready for the kernels."""

from dataclasses import replace
from functools import cached_property

from cyp_model.features.families import Family
from cyp_model.features.lines import Lines
from cyp_model.features.own_values import ValueEncoder
from cyp_model.features.terms import CONVERSION_TARGETS, Target
from cyp_model.format.loading import each_alone, families_of, load_arrays, verify_arrays
from cyp_model.format.model import Model
from cyp_model.kernels.box import Box, box
from cyp_model.scoring.dense import with_dense_families
from cyp_model.scoring.encoder import AdEncoder
from cyp_model.scoring.overlay import Overlay, lay_over


class Snapshot:
    def __init__(self, model: Model, verify: bool) -> None:
        self.model = model
        self.delta: int | None = None  # The number of the overlay's latest.
        self.arrays = load_arrays(model)
        if verify:
            verify_arrays(model, self.arrays)
        self.arrays = with_dense_families(self.arrays, model.schema, families_of(model))
        self.boxed = box(self.arrays)
        self.lines = Lines(model.schema)
        self.values = ValueEncoder(model.schema)
        self.added_names = frozenset(column.name for column in model.schema.added)
        self.feature_names = [column.name for column in model.schema.features]
        self.has_own_text = len(self.feature_names) < len(self.added_names)
        placements = model.manifest.get("placements")
        self.placements = None if placements is None else frozenset(["", *placements])
        self.encoder = AdEncoder(model, self.boxed)
        self.max_depth = self.arrays.layout.max_depth
        # False for a model that was fitted to lists' totals, and for the paper preset.
        self.has_click_rates: bool = model.manifest["has_click_rates"]
        targets = {family["target"] for family in model.manifest["families"]}
        self.has_conversions = Target.CONVERSION in targets
        self.has_conversion_values = Target.VALUE in targets

    @cached_property
    def families_alone(self) -> dict[Family, Box]:
        """The model with each of its families for clicks, and no other."""
        families = [family for family in families_of(self.model) if family.target not in CONVERSION_TARGETS]
        return dict(zip(families, map(box, each_alone(self.model, families)), strict=True))


class OverlaidSnapshot(Snapshot):
    """A snapshot with an overlay. It shares everything else with its base, the cache of ads included."""

    def __init__(self, base: Snapshot, overlay: Overlay) -> None:
        vars(self).update(vars(base))
        vars(self).pop("families_alone", None)
        self.delta = overlay.delta
        self.arrays = lay_over(base.arrays, base.model, overlay)
        self.boxed = box(self.arrays)
        self._base = base
        self._overlay = overlay

    @cached_property
    def families_alone(self) -> dict[Family, Box]:
        alone = dict(self._base.families_alone)
        empty = load_arrays(self.model, [])
        for family in self._overlay.families:
            if family.target in CONVERSION_TARGETS:
                continue
            arrays = lay_over(empty, self.model, self._overlay._replace(families=[family]))
            alone[replace(family, name=f"live: {family.name}")] = box(arrays)
        return alone
