"""Relevance: the chance that an ad is one for the query, and not one drawn at random, at even odds."""

from typing import Any, NamedTuple

import numpy as np

from cyp_model.features.bag import clear, put
from cyp_model.features.fields import Field
from cyp_model.features.match import put_topic_match, put_word_match
from cyp_model.features.scratch import MAX_QUERY_WORDS, new_scratch, put_topics
from cyp_model.features.statistics import SEEN_MATCH, find_statistic
from cyp_model.features.tokens import line_end, tokenise
from cyp_model.jit import ZERO, kernel
from cyp_model.kernels.box import Box
from cyp_model.kernels.hashing import Strings, key_of, mix
from cyp_model.scoring.snapshot import Snapshot

SUREST_TEXT = 3.0  # in log odds, so that enough impressions with no click can outweigh any wording
SHOWN_BEFORE = 1.0  # in log odds: someone chose to show the ad for this query


class MatchEvidence(NamedTuple):
    """Each array has a value for each pair of a query and an ad. NaN stands for nothing to compare."""

    text: np.ndarray  # the share of the query's words that the ad has
    title: np.ndarray  # and that its title has
    topics: np.ndarray  # the overlap of their topic codes, from 0 to 1
    history: np.ndarray  # where the pair's statistic starts, or -1 if training never saw the pair

    def inputs(self) -> np.ndarray:
        """(pairs, 4): what `RelevanceWeights` multiply."""
        # Roots, because any match at all is the largest step.
        constant = np.ones(len(self.text))
        return np.column_stack((constant, np.sqrt(self.text), self.title, np.sqrt(self.topics)))


class RelevanceWeights(NamedTuple):
    """Two logistic regressions. The defaults are for a model that has none, whose topics tell little."""

    by_text: tuple[float, ...] = (-2.0, 4.0, 1.0)  # for a query that has no topic
    by_topics: tuple[float, ...] = (-2.0, 4.0, 1.0, 0.0)

    def log_odds(self, evidence: MatchEvidence) -> np.ndarray:
        """(pairs,), from text and topics. It is 0 if the query or the ad has no text."""
        inputs = evidence.inputs()
        log_odds = np.where(np.isnan(evidence.topics), inputs[:, :3] @ self.by_text, inputs @ self.by_topics)
        return np.where(np.isnan(log_odds), 0, log_odds)


def match_evidence(
    boxed: Box, searches: Strings, search: np.ndarray, records: np.ndarray, ad: np.ndarray
) -> MatchEvidence:
    """`searches` come from `search_text`. The int64 arrays `search` and `ad` pair them with `records`."""
    measures, history = _measure(boxed, *searches, search, records, ad)
    return MatchEvidence(measures[0], measures[1], measures[2], history)


def relevances(snapshot: Snapshot, search: bytes, records: np.ndarray) -> np.ndarray:
    """(records,), from 0 to 1. `search` comes from `search_text`."""
    weights = snapshot.model.manifest.get("relevance")  # Models of format 1 and of the paper have none.
    searches = Strings(np.frombuffer(search, np.uint8), np.array([0, len(search)]))
    count = len(records)
    evidence = match_evidence(snapshot.boxed, searches, np.zeros(count, np.int64), records, np.arange(count))
    by_text = RelevanceWeights(**weights or {}).log_odds(evidence).clip(max=SUREST_TEXT)
    by_clicks = snapshot.arrays.statistics[evidence.history] if weights else SHOWN_BEFORE
    history_kept = (evidence.history >= 0) * (1 - records["rewritten"] / 100)
    return 1 / (1 + np.exp(-by_text - history_kept * by_clicks))


@kernel
def _measure(
    boxed: Any, data: np.ndarray, starts: np.ndarray, search: np.ndarray, records: np.ndarray, ad: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    model = boxed.content
    scratch = new_scratch(len(model.wanted))
    bag = scratch.bag
    measures = np.empty((3, len(ad)))
    history = np.empty(len(ad), np.int64)
    query_key = np.uint64(0)
    for n in range(len(ad)):
        if n == 0 or search[n] != search[n - 1]:
            text = data[starts[search[n]] : starts[search[n] + 1]]
            end = line_end(text, ZERO)
            query_key = key_of(text[:end])
            count = min(tokenise(text, ZERO, end, scratch.tokens, ZERO), MAX_QUERY_WORDS)
            clear(bag, Field.QUERY_WORDS)
            clear(bag, Field.QUERY_TOPICS)
            for key in scratch.tokens.keys[:count]:
                put(bag, Field.QUERY_WORDS, key, 1.0)
            put_topics(model, scratch, Field.QUERY_TOPICS, count)
        record = records[ad[n]]
        put_word_match(model, bag, record)
        put_topic_match(model, bag, record)
        measures[0, n] = bag.numbers[Field.MATCH_TEXT + 0]
        measures[1, n] = bag.numbers[Field.MATCH_TITLE + 0]
        measures[2, n] = bag.numbers[Field.MATCH_TOPICS + 0]
        history[n] = find_statistic(model, SEEN_MATCH, query_key ^ mix(record.key))
    return measures, history
