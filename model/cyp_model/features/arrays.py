"""A model as kernels read it. `format/loading.py` builds it from the stored form."""

from typing import Any, NamedTuple

import numpy as np

from cyp_model.features.trees import Forest
from cyp_model.jit import leaf

MAX_TOPICS = 256
NO_WEIGHTS = np.zeros((1, 2), np.uint32)  # an empty index


class Link(NamedTuple):
    """How scores become a click yield: g(list term + the sum over slots of h(slot score))."""

    logistic: bool = True  # h is the logistic and g the identity; otherwise h is the identity,
    scale: float = 1.0  # and g(f) = scale * softplus(slope * f + shift)
    slope: float = 1.0
    shift: float = 0.0
    decay: float = 1.0  # Past the model's last position, odds fall as the position to this power.


class Factors(NamedTuple):
    """The low-rank part of IM."""

    topics_per_ad: int = 3
    free: int = 0  # how many factors a trained ad has besides its topics
    default_to_topics: bool = False  # for an ad that has no factors of its own


class ModelLayout(NamedTuple):
    """Sizes that follow from the schema and from the log's pages."""

    max_depth: int
    position_count: int  # that the model tells apart; at least `max_depth`
    term_count: int
    request_features: int  # how many of the user's columns are the request's; they come first
    request_width: int  # how many values those have
    conversion_terms: int = 0  # that each record keeps: CONVERSION_TERMS if the model knows conversions
    ads_react_alike: bool = True  # whether the REACTION_TARGETS of all ads are their search's


class ModelArrays(NamedTuple):
    layout: ModelLayout
    link: Link
    factors: Factors
    ad_encodings: np.ndarray  # of each line of an ad's text
    feature_columns: np.ndarray  # the user's columns, as `own_columns.COLUMN`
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
    ad_values: np.ndarray  # float64 (ads + 1, values): own columns, of an unknown ad and then by number
    forest: Forest
    histories: np.ndarray  # These two are for `click_feedback.py`,
    mixture: np.ndarray
    overlay_families: np.ndarray  # these for `scoring/overlay.py`,
    overlay_index: np.ndarray
    dense_families: np.ndarray  # and these for `scoring/dense.py`.
    dense_weights: np.ndarray
    search_fields: np.ndarray  # The fields that the families of the match stage read: those of the search,
    ad_fields: np.ndarray  # and the others.


@leaf
def families_at(model: ModelArrays, stage: Any) -> range:
    """The stage's rows of `model.families`."""
    return range(model.stage_starts[stage + 0], model.stage_starts[stage + 1])


def frozen(array: np.ndarray) -> np.ndarray:
    """Numba compiles read-only arrays apart from others, so a model's arrays are always read-only."""
    view = np.require(array, requirements=["C", "A"]).view()
    view.flags.writeable = False
    return view
