"""Trains the talk's click-feedback features, which are off by default: COEC, its mixture, and query segments.

`cyp_model/features/click_feedback.py` has their kernels.
"""

from collections.abc import Collection

import numpy as np

from cyp_model.features.families import Family
from cyp_model.features.fields import history_fields
from cyp_model.features.terms import Target
from cyp_trainer.builder import ModelBuilder
from cyp_trainer.features.matrices import EncodedLog
from cyp_trainer.logistic.click_feedback.histories import count_history, totals_of
from cyp_trainer.logistic.click_feedback.mixture import fit_mixture
from cyp_trainer.logistic.click_feedback.segments import SEGMENTS, learn_phrases
from cyp_trainer.logistic.examples import Examples
from cyp_trainer.settings import Feature, Settings

_SEGMENT_FAMILIES = [
    SEGMENTS,
    Family("segment x domain", ("query.segments", "ad[domain]"), part="IM"),
    Family("segment x ad", ("query.segments", "ad.id"), part="IM"),
]
_MIXTURE_FAMILIES = [
    Family("mixture posterior", ("history.posterior",)),
    Family("imputed COEC", ("history.imputed_mean",)),
    Family("imputed variance", ("history.imputed_variance",)),
]

_FIELDS = {"query": "query.id", "ad": "ad.id", "segment": "query.segments", "location": "request[location]"}
_OWNERS = ("ad", "ad_group", "campaign", "account")
# The levels at which clicks and expected clicks are counted. A name that is not in _FIELDS is an ad column.
_HISTORIES = [
    ("query",),
    *[(level,) for level in (*_OWNERS, "domain", "keyword", "match_type")],
    *[("query", level) for level in ("ad", "ad_group", "domain", "keyword", "location")],
    ("query", "keyword", "ad"),
    *[("match_type", level) for level in (*_OWNERS, "keyword")],
    ("match_type", "keyword", "ad"),
    ("location", "domain"),
]
_SEGMENT_HISTORIES = [("segment",), ("segment", "ad"), ("segment", "domain")]


def prepare(
    builder: ModelBuilder, examples: Examples, encoded: EncodedLog, chosen: Collection[Feature]
) -> list[Family]:
    """Learns the phrases and counts the histories that `chosen` asks for, and returns their families."""
    families = []
    levels = _HISTORIES
    if Feature.SEGMENTS in chosen:
        builder.statistics["phrases"] = learn_phrases(examples.log.lists.queries)
        families += _SEGMENT_FAMILIES
        levels = _HISTORIES + _SEGMENT_HISTORIES
    if Feature.COEC in chosen or Feature.MIXTURE in chosen:
        _count_histories(builder, examples, encoded, levels)
    if Feature.MIXTURE in chosen:
        families += _MIXTURE_FAMILIES
    if Feature.COEC in chosen:
        families += _coec_families(builder, Feature.CONJUNCTIONS in chosen)
    return families


def add_mixture(builder: ModelBuilder, numbers: dict[str, np.ndarray], settings: Settings) -> None:
    """Fits the mixture, if it is asked for, to the COECs of a sample of matches."""
    if Feature.MIXTURE in settings.features:
        count = len(builder.histories)
        coecs = np.column_stack([numbers[name] for name in history_fields(count)[:count]])
        builder.mixture = fit_mixture(coecs, settings.seed)


def keep_totals(builder: ModelBuilder) -> None:
    """Once the fit is over, a history needs only its counts over the whole log."""
    for history in builder.histories:
        builder.statistics[history.name] = totals_of(builder.statistics[history.name])


def _count_histories(builder: ModelBuilder, examples: Examples, encoded: EncodedLog, levels: list) -> None:
    declared = [
        Family(" x ".join(level), tuple(_FIELDS.get(name, f"ad[{name}]") for name in level))
        for level in levels
    ]
    features = encoded.ad_features(declared) | encoded.match_features(declared)
    builder.histories = [history for history in declared if len(features[history].keys)]
    for history in builder.histories:
        builder.statistics[history.name] = count_history(examples, encoded, history, features[history])


def _coec_families(builder: ModelBuilder, conjunctions: bool) -> list[Family]:
    """Each history's quantised COEC and, as conjunctions, that by its evidence and by position."""
    fields = history_fields(len(builder.histories))
    families = []
    for n, history in enumerate(builder.histories):
        name = f"COEC of {history.name}"
        coec = fields[n]
        expected = fields[len(builder.histories) + n]
        families += [Family(name, (coec,)), Family(f"expected clicks of {history.name}", (expected,))]
        if conjunctions:
            families.append(Family(f"{name} x expected clicks", (coec, expected)))
            families.append(Family(f"{name} x position", (coec,), Target.POSITION))
    return families
