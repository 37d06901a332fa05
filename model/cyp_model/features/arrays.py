"""A model as kernels read it. `format/loading.py` builds it from the stored form."""

from typing import Any, NamedTuple

import numpy as np

from cyp_model.features.fields import BUILT_IN_NAMES, recorded_columns
from cyp_model.features.terms import term_count
from cyp_model.jit import leaf
from cyp_model.schema import Schema

MAX_TOPICS = 256


class Link(NamedTuple):
    """How scores become a click yield: g(list term + the sum over slots of h(slot score))."""

    logistic: bool = True  # h is the logistic and g the identity; otherwise h is the identity,
    scale: float = 1.0  # and g(f) = scale * softplus(slope * f + shift)
    slope: float = 1.0
    shift: float = 0.0


class Factors(NamedTuple):
    """The low-rank part of IM."""

    topics_per_ad: int = 3
    free: int = 0  # how many factors a trained ad has besides its topics
    default_to_topics: bool = False  # for an ad that has no factors of its own


class ModelLayout(NamedTuple):
    """Sizes and places that follow from the schema and the maximum depth."""

    max_depth: int
    term_count: int
    first_request_field: int
    first_ad_field: int
    first_history_field: int
    value_count: int
    domain_place: int
    account_place: int
    keyword_place: int


def layout_of(schema: Schema, max_depth: int) -> ModelLayout:
    values = [column.name for column in recorded_columns(schema)]
    first_ad_field = len(BUILT_IN_NAMES) + len(schema.at("request"))
    return ModelLayout(
        max_depth=max_depth,
        term_count=term_count(max_depth),
        first_request_field=len(BUILT_IN_NAMES),
        first_ad_field=first_ad_field,
        first_history_field=first_ad_field + len(values),
        value_count=len(values),
        domain_place=values.index("domain"),
        account_place=values.index("account"),
        keyword_place=values.index("keyword"),
    )


class ModelArrays(NamedTuple):
    layout: ModelLayout
    link: Link
    factors: Factors
    request_encodings: np.ndarray  # (request columns,)
    ad_encodings: np.ndarray  # (ad columns,)
    value_encodings: np.ndarray  # of those that are not text
    advertiser_places: np.ndarray  # the values of a record that name the ad's owner
    families: np.ndarray  # in order of stage
    stage_starts: np.ndarray  # where each stage's families start
    wanted: np.ndarray  # (fields,): whether any family reads the field
    edges: np.ndarray  # (fields, MAX_BINS - 1): the borders between a quantised field's bins
    weight_index: np.ndarray  # from a feature's key to its first weight
    weights: np.ndarray
    statistic_index: np.ndarray  # from a statistic's key to its first number
    statistics: np.ndarray
    word_index: np.ndarray  # from a word's key to its row of the dictionary
    dictionary: np.ndarray  # (words, topics + 1): the probability in each topic, then in the background
    ad_index: np.ndarray  # from an ad's key to the first byte of its record
    ad_records: np.ndarray  # packed; the first is that of an ad of which nothing is known
    histories: np.ndarray  # These two are for `click_feedback.py`.
    mixture: np.ndarray


@leaf
def families_at(model: ModelArrays, stage: Any) -> range:
    """The stage's rows of `model.families`."""
    return range(model.stage_starts[stage + 0], model.stage_starts[stage + 1])


def frozen(array: np.ndarray) -> np.ndarray:
    """Numba compiles read-only arrays apart from others, so a model's arrays are always read-only."""
    view = np.require(array, requirements=["C", "A"]).view()
    view.flags.writeable = False
    return view
