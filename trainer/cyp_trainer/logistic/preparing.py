"""Learns all that features need before any weight is fitted, and lays the log out for the solver."""

from collections.abc import Iterable

import numpy as np

from cyp_model.features import facts
from cyp_model.features.families import Family
from cyp_model.features.fields import FIELD_NAMES, Field
from cyp_model.layout import Target
from cyp_trainer.blueprint import Blueprint, Catalogue, Rows, label_records, marks
from cyp_trainer.logistic.examples import Examples
from cyp_trainer.logistic.families import (
    ALWAYS,
    NOVELTY,
    RIVALRY,
    WORD_FIELDS,
    declared_families,
    declared_histories,
    history_families,
)
from cyp_trainer.logistic.features import Encoding, Features
from cyp_trainer.logistic.histories import count_history
from cyp_trainer.logistic.mixture import fit_mixture
from cyp_trainer.logistic.quantising import kmeans_edges
from cyp_trainer.logistic.segmenter import learn_phrases
from cyp_trainer.randomness import random_for
from cyp_trainer.settings import Feature, Settings
from cyp_trainer.topics import learn_topics, read_corpus

TOPICS = 63  # With the background, a row of the dictionary is 64 numbers.
SAMPLE = 20_000


def prepare(
    blueprint: Blueprint, examples: Examples, catalogue: Catalogue, encoding: Encoding, settings: Settings
) -> dict[Family, Features]:
    """Fills in the blueprint, and returns the features of each family that the log has any of."""
    chosen, rng = settings.features, random_for("samples", settings.seed)
    families = [*(family for family in declared_families(chosen) if family != RIVALRY), NOVELTY]
    families = [family for family in families if _varies(family.target, encoding.lists.depth)]
    if Feature.TOPICS in chosen:
        corpus = read_corpus(catalogue.lines)
        count = min(TOPICS, max(2, int(np.count_nonzero(np.diff(corpus.starts)) ** 0.5 / 2)))
        blueprint.topics = learn_topics(corpus, count, settings.seed)
    if Feature.SEGMENTS in chosen:
        blueprint.facts["phrases"] = learn_phrases(examples.log.lists.queries)
    labelled = label_records(catalogue)
    blueprint.facts["brands"] = marks(facts.BRAND, labelled["brand"][labelled["brand"] != 0])
    blueprint.remember_seen(examples.log.take(~examples.held_out), catalogue, labelled, matches=True)

    def sample(size: int) -> np.ndarray:
        return np.sort(rng.choice(size, min(size, SAMPLE), replace=False))

    numbers = encoding.ad_numbers(Blueprint(blueprint.max_depth).tables(), sample(len(catalogue.ids)))
    _quantise(blueprint, numbers, (Field.TITLE_LENGTH, Field.BODY_LENGTH))
    features = encoding.ad_features(blueprint.tables(), families)

    if histories := declared_histories(chosen):
        tables = blueprint.tables()
        counted = encoding.ad_features(tables, histories) | encoding.match_features(tables, histories)
        blueprint.histories = histories = [history for history in histories if len(counted[history].keys)]
        for history in histories:
            blueprint.facts[history.name] = count_history(examples, encoding, history, counted[history])
        families += history_families(histories, chosen)

    blueprint.weights = {family: Rows(np.empty(0, np.uint64), np.empty(0)) for family in families}
    numbers = encoding.match_numbers(blueprint.tables(), sample(len(encoding.matches.ad)))
    feedback = [first + n for first in (Field.COEC, Field.EXPECTED_CLICKS) for n in range(len(histories))]
    _quantise(blueprint, numbers, (Field.TEXT_MATCH, Field.TITLE_MATCH, Field.TOPIC_MATCH, *feedback))
    if Feature.MIXTURE in chosen:
        blueprint.mixture = fit_mixture(numbers[:, Field.COEC : Field.COEC + len(histories)], settings.seed)
    features |= encoding.match_features(blueprint.tables(), families)
    telling = {family: _telling(family, features.pop(family)) for family in families}
    return {family: own for family, own in telling.items() if len(own.keys)}


def _varies(target: Target, depth: np.ndarray) -> bool:
    """At one depth, a weight for that depth would take a share of effects that hold at every depth."""
    return target not in (Target.DEPTH, Target.CELL) or depth.min() < depth.max()


def _telling(family: Family, features: Features) -> Features:
    """Without the features that only repeat a bias: those of every row, and words of one row alone."""
    keys, matrix = features
    if family in ALWAYS or family == NOVELTY or not family.fields:
        return features
    rows = np.bincount(matrix.indices, minlength=len(keys))
    kept = rows >= (2 if WORD_FIELDS.intersection(family.fields) else 1)
    kept &= not (len(keys) == 1 and rows[0] == matrix.shape[0])
    return features if kept.all() else Features(keys[kept], matrix[:, kept])


def _quantise(blueprint: Blueprint, numbers: np.ndarray, fields: Iterable[int]) -> None:
    blueprint.edges |= {FIELD_NAMES[field]: kmeans_edges(numbers[:, field]) for field in fields}
