"""The families that each of a user's columns gets, whatever the clicks say."""

import numpy as np

from cyp_model.features.families import Family
from cyp_model.features.fields import View, field_of
from cyp_model.features.own_columns import COARSE_STEPS
from cyp_model.features.terms import LABEL_COUNT, Target
from cyp_model.schema import Column
from cyp_model.schema.kinds import Encoding
from cyp_trainer.builder import ModelBuilder
from cyp_trainer.features.matrices import EncodedLog
from cyp_trainer.features.scales import learn_scale
from cyp_trainer.logistic.families import Banded, Refinement

SAMPLE = 100_000  # of slots, that a number's scale is learned on


def prepare_columns(builder: ModelBuilder, encoded: EncodedLog) -> list[Family]:
    """Gives the builder each number's scale and the categories to compare, and returns the families."""
    families = []
    shared_often = {}
    lists = encoded.lists
    has_neighbour = lists.rank[1:] > 0
    for column in builder.schema.features:
        values = encoded.values_of(column)
        kind = Family if column.encoding == Encoding.NUMBER else Banded
        families.append(kind(field_of(column), (field_of(column),)))
        if column.encoding == Encoding.NUMBER:
            families += _number_families(builder, column, values, compares=bool(has_neighbour.any()))
        elif column.encoding == Encoding.KEY and column.level != "request" and has_neighbour.any():
            share = (values[1:] == values[:-1])[has_neighbour].mean()
            shared_often[column.name] = share * (1 - share)
    # The most can be learned of a category that neighbours share about half of the time.
    ranked = sorted(shared_often, key=shared_often.__getitem__, reverse=True)
    builder.compared = [name for name in ranked[:LABEL_COUNT] if shared_often[name] > 0]
    return families


def sample_places(count: int) -> np.ndarray:
    """Among so many slots: all of them, or SAMPLE at random."""
    return np.random.default_rng(0).integers(count, size=SAMPLE) if count > SAMPLE else np.arange(count)


def _number_families(
    builder: ModelBuilder, column: Column, values: np.ndarray, compares: bool
) -> list[Family]:
    present = values[~np.isnan(values)]
    sample = present[sample_places(len(present))]
    scale = learn_scale(sample)
    if scale is None:
        return []
    builder.scales[column.name] = scale
    steps = len(scale["knots"]) - 1
    views = []
    if steps > COARSE_STEPS:
        views.append(View.COARSE)
    if steps > 1:
        views.append(View.FINE)
    families: list[Family] = [Refinement(field_of(column, view), (field_of(column, view),)) for view in views]
    if steps > 1 and (sample == sample.round()).all() and len(np.unique(sample)) > steps + 1:
        exact = field_of(column, View.EXACT)  # Whole numbers may be ids.
        families.append(Banded(exact, (exact,)))
    if compares and column.level != "request":
        families.append(Family(f"{field_of(column)} against its list", (field_of(column),), Target.CONTRAST))
    return families
