"""Learns relevance by telling the log's pairs of a query and an ad from pairs drawn at random.

A log never shows what irrelevant ads do, so the same fit also lowers the scores of pairs that look random.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit

from cyp_model.features.bag import MISSING_BIN
from cyp_model.features.families import Family
from cyp_model.features.fields import MAX_BINS
from cyp_model.features.lines import search_text
from cyp_model.features.match import NEW_AD, NEW_MATCH, NEW_QUERY
from cyp_model.features.statistics import SEEN_MATCH, statistic_keys
from cyp_model.kernels.box import box
from cyp_model.kernels.hashing import keys_of, mix_all, pack
from cyp_model.scoring.relevance import SHOWN_BEFORE, MatchEvidence, RelevanceWeights, match_evidence
from cyp_trainer.builder import KeyedRows, ModelBuilder
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.coec import clicks_by_slot, coec, expected_clicks
from cyp_trainer.features.quantising import kmeans_edges
from cyp_trainer.randomness import random_for

OFF_TOPIC = Family("off topic", ("match.text", "match.topics", "match.unseen"), part="IM")

IRRELEVANT_RATE = 0.1  # An irrelevant ad is taken to earn this share of the clicks of a relevant one.
RANDOM_SHARE = 0.03  # of the candidates that the log has not paired with their query
SAMPLE = 20_000  # pairs
TRUST_IN_FITTED = 50  # The pairs that shaped the topics flatter them, and count as so many new ones.
RIDGE = 3e-5
CLICK_SHAPE = 2  # of the gamma distribution of a pair's rate, relevant or not
SUREST_HISTORY = 6.0  # in log odds
NO_MATCH = 1e-3
LEAST_PENALTY = 0.05


class ShownPairs(NamedTuple):
    """The distinct pairs of a query and an ad that some lists show. Each array has a value for each."""

    query: np.ndarray
    ad: np.ndarray
    clicks: np.ndarray
    expected: np.ndarray  # the clicks of an average ad in its places

    @classmethod
    def of(cls, log: ClickLog, counted: np.ndarray | None = None) -> "ShownPairs":
        """Of the lists that the mask `counted` picks, or else of all."""
        lists = log.lists
        row = lists.list_of_slot
        slots = slice(None) if counted is None else counted[row]
        pairs, pair = np.unique(
            (lists.query[row].astype(np.int64) << 32 | lists.ad)[slots], return_inverse=True
        )
        clicks = np.bincount(pair, clicks_by_slot(log)[slots])
        expected = np.bincount(pair, expected_clicks(log)[slots])
        return cls(pairs >> 32, pairs & 0xFFFFFFFF, clicks, expected)

    def liking(self) -> np.ndarray:
        """About 1, and more or less once a pair's clicks have shown it."""
        return coec(self.clicks, self.expected)

    def matrix(self, queries: int, ads: int) -> csr_array:
        return csr_array((self.liking(), (self.query, self.ad)), (queries, ads))


def match_edges(numbers: dict[str, np.ndarray]) -> dict[str, list[float]]:
    """Bins for the measures that relevance reads. No match at all has its own, even if the log has none."""
    return {
        name: [NO_MATCH, *kmeans_edges(numbers[name][numbers[name] > NO_MATCH], MAX_BINS - 1)]
        for name in ("match.text", "match.topics")
        if not np.isnan(numbers[name]).all()
    }


def fit_relevance(builder: ModelBuilder, log: ClickLog, records: np.ndarray, seed: int) -> RelevanceWeights:
    """`builder` has seen only the lists that are not held out. `records` are those of the log's ads."""
    rng = random_for("relevance", seed)
    shown = ShownPairs.of(log)
    rows = np.sort(rng.choice(len(shown.ad), min(len(shown.ad), 5 * SAMPLE), replace=False))
    queries, query = np.unique(shown.query[rows], return_inverse=True)
    searches = pack([search_text(log.lists.queries[number], ()) for number in queries])
    boxed = box(builder.arrays([]))
    evidence = match_evidence(boxed, searches, query, records, shown.ad[rows])
    is_new = evidence.history < 0
    weight = shown.liking()[rows] * np.where(is_new, 1, TRUST_IN_FITTED / max((~is_new).sum(), 1))

    # Each query is as common among the random pairs, so that what sets them apart is the match alone.
    drawn = np.sort(rng.choice(len(rows), SAMPLE, p=weight / weight.sum()))
    positives = evidence.inputs()[drawn]
    negatives = match_evidence(boxed, searches, query[drawn], records, rng.choice(shown.ad, SAMPLE)).inputs()
    defaults = RelevanceWeights()
    by_text = _tell_apart(positives[:, :3], negatives[:, :3], defaults.by_text)
    return RelevanceWeights(by_text, _tell_apart(positives, negatives, (*by_text, 0.0)))


def _tell_apart(positives: np.ndarray, negatives: np.ndarray, prior: tuple[float, ...]) -> tuple[float, ...]:
    """Logistic weights, under which a better match is never less relevant. Rows with a NaN are left out."""
    kinds = [inputs[~np.isnan(inputs).any(axis=1)] for inputs in (positives, -negatives)]
    if not all(map(len, kinds)):
        return prior
    inputs = np.vstack(kinds)
    share = np.concatenate([np.full(len(kind), 0.5 / len(kind)) for kind in kinds])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        margin = inputs @ weights
        change = weights - prior
        value = share @ np.logaddexp(0, -margin) + RIDGE * change @ change / 2
        return value, RIDGE * change - (share * expit(-margin)) @ inputs

    bounds = [(None, None), *[(0, None)] * (len(prior) - 1)]
    fit = minimize(loss, np.array(prior), jac=True, bounds=bounds, tol=1e-10)
    return tuple(fit.x.round(3).tolist())


def off_topic_weights(weights: RelevanceWeights, edges: dict[str, list[float]]) -> dict[Family, KeyedRows]:
    """The family that lowers a new pair's score by the chance that it is a random one, if any needs it."""
    if "match.text" not in edges:
        return {}
    # A bin is judged by its best match.
    text = np.array([*edges["match.text"], 1])
    topics = np.array([*edges.get("match.topics", ()), 1, np.nan])
    text_bin, topic_bin = np.indices((len(text), len(topics))).reshape(2, -1)
    evidence = MatchEvidence(text[text_bin], text[text_bin], topics[topic_bin], np.empty(0))
    odds = np.exp(weights.log_odds(evidence)) / RANDOM_SHARE
    penalty = np.log((odds + IRRELEVANT_RATE) / (odds + 1))
    kept = penalty < -LEAST_PENALTY
    if not kept.any():
        return {}
    topic_bin[topic_bin == len(topics) - 1] = MISSING_BIN
    unseen = np.array([NEW_MATCH, NEW_AD, NEW_QUERY, NEW_QUERY + NEW_AD])
    keys = OFF_TOPIC.keys(text_bin[kept].repeat(4), topic_bin[kept].repeat(4), np.tile(unseen, kept.sum()))
    return {OFF_TOPIC: KeyedRows(keys, penalty[kept].repeat(4))}


def pair_counts(log: ClickLog, ad_keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each shown pair's key, its expected clicks and its clicks."""
    query, ad, clicks, expected = ShownPairs.of(log)
    return keys_of(log.lists.queries)[query] ^ mix_all(ad_keys[ad]), expected, clicks


def click_evidence(pairs: np.ndarray, expected: np.ndarray, clicks: np.ndarray) -> KeyedRows:
    """A statistic for each pair: the log odds that its clicks add to its relevance."""
    # The ratio of two negative binomial likelihoods.
    ratio = (CLICK_SHAPE + expected) / (CLICK_SHAPE + IRRELEVANT_RATE * expected)
    evidence = -clicks * np.log(IRRELEVANT_RATE) - (clicks + CLICK_SHAPE) * np.log(ratio)
    evidence += SHOWN_BEFORE / (1 + expected)
    return KeyedRows(statistic_keys(SEEN_MATCH, pairs), evidence.clip(-SUREST_HISTORY, SUREST_HISTORY))
