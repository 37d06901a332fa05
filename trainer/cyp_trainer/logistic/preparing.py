"""Learns all that features need before any weight is fitted, and makes the log's features."""

import numpy as np

from cyp_model.features.families import Family
from cyp_model.features.terms import Target
from cyp_trainer.builder import Catalogue, ModelBuilder
from cyp_trainer.features.matrices import EncodedLog, FeatureMatrix
from cyp_trainer.features.quantising import kmeans_edges
from cyp_trainer.logistic import click_feedback
from cyp_trainer.logistic.brands import learn_brands
from cyp_trainer.logistic.examples import Examples
from cyp_trainer.logistic.families import ALWAYS, RIVALRY, UNSEEN, WORD_FIELDS, declared_families
from cyp_trainer.logistic.own_columns.main_effects import prepare_columns
from cyp_trainer.logistic.relevance import ShownPairs, match_edges
from cyp_trainer.logistic.subjects import learn_subjects
from cyp_trainer.randomness import random_for
from cyp_trainer.settings import Feature, Settings
from cyp_trainer.topics import NO_TOPICS, TopicModel, learn_topics, read_corpus

TOPICS = 63  # With the background, a row of the dictionary is 64 numbers.
SAMPLE = 20_000  # of ads, and of matches, that bins are placed on


def prepare(
    builder: ModelBuilder, examples: Examples, catalogue: Catalogue, encoded: EncodedLog, settings: Settings
) -> dict[Family, FeatureMatrix]:
    """Fills in the builder, and returns the features of each family that the log has any of."""
    rng = random_for("samples", settings.seed)

    def sample(size: int) -> np.ndarray:
        return np.sort(rng.choice(size, min(size, SAMPLE), replace=False))

    ads = catalogue.records()
    learn_brands(builder, examples, encoded, ads.records["site"])
    if Feature.TOPICS in settings.features:
        builder.topics = _topics(examples, catalogue, settings.seed)
    builder.remember_seen(examples.log.take(~examples.held_out), ads, matches=True)

    declared = [*declared_families(settings.features), *prepare_columns(builder, encoded), UNSEEN]
    families = [own for own in declared if own != RIVALRY and _varies(own.target, encoded.lists.page_depth)]
    _place_bins(builder, encoded.ad_numbers(sample(len(catalogue.ids))))
    features = encoded.ad_features(families)

    families += click_feedback.prepare(builder, examples, encoded, settings.features)
    numbers = encoded.match_numbers(families, sample(len(encoded.matches.ad)))
    builder.edges |= match_edges(numbers)
    _place_bins(builder, numbers)
    click_feedback.add_mixture(builder, numbers, settings)
    features |= encoded.match_features(families)
    kept = {family: informative(family, features.pop(family)) for family in families}
    return {family: own for family, own in kept.items() if len(own.keys)}


def _topics(examples: Examples, catalogue: Catalogue, seed: int) -> TopicModel:
    """The subjects of the log's queries or, if it shows none, topics of the ads' text alone."""
    corpus = read_corpus(catalogue.texts, catalogue.schema)
    if not corpus.vocabulary:
        return NO_TOPICS
    root = np.count_nonzero(np.diff(corpus.starts)) ** 0.5
    queries = examples.log.lists.queries
    answers = ShownPairs.of(examples.log, ~examples.held_out).matrix(len(queries), len(catalogue.ids))
    subjects = learn_subjects(corpus, queries, answers, min(TOPICS, int(1.5 * root)), seed)
    return subjects or learn_topics(corpus, min(TOPICS, max(2, int(root / 2))), seed)


def _varies(target: Target, depth: np.ndarray) -> bool:
    """At one depth, a weight for that depth would take a share of effects that hold at every depth."""
    return target not in (Target.DEPTH, Target.CELL) or depth.min() < depth.max()


def informative(family: Family, features: FeatureMatrix) -> FeatureMatrix:
    """Without the features that only repeat a bias: those of every row, and words of one row alone."""
    keys, matrix = features
    if family in ALWAYS or family == UNSEEN or not family.fields:
        return features
    rows = np.bincount(matrix.indices, minlength=len(keys))
    kept = rows >= (2 if WORD_FIELDS.intersection(family.fields) else 1)
    kept &= not (len(keys) == 1 and rows[0] == matrix.shape[0] and np.ptp(matrix.data) == 0)
    return features if kept.all() else FeatureMatrix(keys[kept], matrix[:, kept])


def _place_bins(builder: ModelBuilder, numbers: dict[str, np.ndarray]) -> None:
    """For each field that measured any number, and has no bins yet."""
    for name, measured in numbers.items():
        if name not in builder.edges and not np.isnan(measured).all():
            builder.edges[name] = kmeans_edges(measured)
