"""All that the variants of the model share on one log, so that it is prepared once."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from cyp_model.ads import Ad
from cyp_model.errors import CypError
from cyp_model.features.families import Family
from cyp_model.features.fields import Field, Level
from cyp_model.layout import Target
from cyp_model.limits import MAX_DEPTH
from cyp_trainer.blueprint import Blueprint, Catalogue
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.logistic.features import Encoding
from cyp_trainer.paper.coding import Coding
from cyp_trainer.paper.examples import Examples, History, make_examples, pool
from cyp_trainer.paper.parameters import Bags
from cyp_trainer.paper.settings import Parts
from cyp_trainer.topics import Topics, infer_codes, learn_topics, read_corpus

QUERY_WORDS = Family("query words", (Field.QUERY_WORD,), Target.LIST)
AD_WORDS = Family("ad words by position", (Field.WORD,), Target.POSITION)
HELD_LISTS, HELD_IMPRESSIONS = 0.1, 0.2
_MOST_TRIALS = 10**9 - 1  # NumPy's limit for a hypergeometric draw


class Inputs:
    def __init__(self, log: ClickLog, ads: Mapping[str, Ad], rank: int, seed: int) -> None:
        self.log = log.take((log.lists.depth > 0) & (log.impressions > 0))
        if len(self.log) == 0:
            raise CypError("the log has no list that was shown with an ad, so there is nothing to learn from")
        self._rank, self._seed, rng = rank, seed, np.random.default_rng(seed)
        self.catalogue = Catalogue.of(self.log, ads)
        self.pooled, self._blocks = pool(self.log, rng)
        self.fitted_part, self.held_part = _split(self.pooled, rng)

        # The scorer's own code finds the words, so that training and serving cannot differ.
        lists, catalogue = self.pooled.lists, Catalogue.of(self.pooled, ads)
        encoding = Encoding(lists, np.zeros(len(lists), int), catalogue, MAX_DEPTH)
        tables = Blueprint(MAX_DEPTH).tables()
        self.ad_word_keys, of_ads = encoding.ad_features(tables, [AD_WORDS])[AD_WORDS]
        self.query_word_keys, of_searches = encoding.match_features(tables, [QUERY_WORDS])[QUERY_WORDS]
        first_slots = lists.starts[np.unique(lists.query, return_index=True)[1]]
        of_queries = of_searches[encoding.row_of_slot[Level.SEARCH][first_slots]]
        self.query_words = Bags.of(of_queries.indptr, of_queries.indices, len(self.query_word_keys))
        self.ad_words = Bags.of(
            of_ads.indptr[: len(lists.ad_ids) + 1], of_ads.indices, len(self.ad_word_keys)
        )
        self._corpus = corpus = read_corpus(catalogue.lines)
        self._texts = Bags.of(corpus.starts[: len(lists.ad_ids) + 1], corpus.words, len(corpus.vocabulary))
        self.has_text = len(self._texts.words) > 0

    @cached_property
    def topics(self) -> Topics:
        """From the text alone. Joint training starts here."""
        return learn_topics(self._corpus, self._rank, self._seed)

    @cached_property
    def coding(self) -> Coding:
        codes = infer_codes(self.topics, self._corpus)[: len(self.pooled.lists.ad_ids)]
        return Coding(
            self._texts, codes, self.topics.dictionary[:, :-1], self.topics.dictionary[:, -1].copy()
        )

    def examples(self, log: ClickLog, history: History, parts: Parts) -> Examples:
        """`log` is the pooled log, or a part of it."""
        coec, query_words, ad_words = history.coec_under_other_queries(), self.query_words, self.ad_words
        if parts == Parts.LB:
            coec, query_words, ad_words = np.zeros_like(coec), query_words.emptied(), ad_words.emptied()
        return make_examples(log, self._blocks, coec, query_words, ad_words)


def _split(log: ClickLog, rng: np.random.Generator) -> tuple[ClickLog, ClickLog]:
    """Holds out what a later log has: some new lists, and new impressions of the others.

    Both parts keep every row, so a row may have no impressions.
    """
    shown, clicks = (counts.round().astype(np.int64) for counts in (log.impressions, log.clicks))
    held = np.where(rng.random(len(log)) < HELD_LISTS, shown, rng.binomial(shown, HELD_IMPRESSIONS))
    chances = np.maximum(log.lists.depth, -(-clicks // shown.clip(1)))  # of a click, in one impression
    small = shown * chances <= _MOST_TRIALS
    held_clicks = rng.hypergeometric(
        clicks * small, (shown * chances - clicks) * small, held * chances * small
    )

    def part(impressions: np.ndarray, part_clicks: np.ndarray) -> ClickLog:
        share = (part_clicks / clicks.clip(1))[log.lists.list_of_slot]
        return replace(
            log, impressions=1.0 * impressions, clicks=1.0 * part_clicks, slot_clicks=log.slot_clicks * share
        )

    return part(shown - held * small, clicks - held_clicks), part(held * small, held_clicks)
