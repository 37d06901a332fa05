"""The steps that a user's own columns add to the fit."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from cyp_model.features.distribution import MISSING_BIN, Distribution
from cyp_model.features.families import Family
from cyp_model.features.fields import field_of
from cyp_model.features.terms import Target
from cyp_model.schema.kinds import Encoding
from cyp_trainer.features.matrices import EncodedLog, FeatureMatrix
from cyp_trainer.logistic.examples import Examples
from cyp_trainer.logistic.own_columns.crosses import PARTNERS, FieldRows, find_crosses
from cyp_trainer.logistic.own_columns.main_effects import sample_places
from cyp_trainer.logistic.own_columns.worth import groups_reading, held_out_worth
from cyp_trainer.logistic.solver import Solver
from cyp_trainer.settings import Feature, Settings
from cyp_trainer.threads import side_by_side


class OwnColumnsFit:
    def __init__(
        self,
        examples: Examples,
        encoded: EncodedLog,
        features: Mapping[Family, FeatureMatrix],
        settings: Settings,
    ) -> None:
        self._examples = examples
        self._encoded = encoded
        self._settings = settings
        self._columns = encoded.lists.schema.features
        crossed = {(name,) for name in (*PARTNERS, *map(field_of, self._columns))} if self._columns else set()
        self._fields = {
            family.fields[0]: FieldRows.of(family, own, encoded)
            for family, own in features.items()
            if family.fields in crossed and family.target == Target.SLOT
        }
        self._worth: dict[str, float] = {}

    def crosses(self, solver: Solver) -> list[Family]:
        """Those that would mend what the solver's fit now gets wrong. Call it once."""
        if Feature.CROSSES not in self._settings.features:
            return []
        effects = {
            field_of(column): sum(group.effect for group in groups_reading(solver, column.name))
            for column in self._columns
        }
        own = sorted(effects, key=effects.__getitem__, reverse=True)
        crosses = find_crosses(self._fields, own, self._encoded, solver.slot_quadratics())
        self._fields.clear()
        return sorted(crosses, key=lambda family: family.stage)

    def measure_worth(self, solver: Solver) -> None:
        """Call it while the held-out lists are still held out."""
        names = [column.name for column in self._columns]
        groups = [groups_reading(solver, name) for name in names]
        worths = side_by_side(partial(held_out_worth, self._examples, solver), groups)
        self._worth = dict(zip(names, worths, strict=True))

    def describe(self) -> list[dict[str, Any]]:
        """The manifest's `features`."""
        log = self._examples.log
        slots = sample_places(len(log.slot_clicks))
        impressions = log.impressions[log.lists.list_of_slot[slots]]
        described = []
        for column in self._columns:
            values = self._encoded.values_of(column, slots)
            distribution = Distribution.of(values, impressions, column.encoding == Encoding.NUMBER)
            described.append(
                {
                    "name": column.name,
                    "level": column.level,
                    "kind": column.kind,
                    "worth": self._worth.get(column.name),
                    "missing_share": distribution.shares[MISSING_BIN],
                    "distribution": distribution._asdict(),
                }
            )
        return described
