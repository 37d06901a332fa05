"""All that the variants of the model share on one log, so that it is prepared once."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from cyp_model.ads import Ad
from cyp_model.features.families import Family
from cyp_model.features.fields import Stage
from cyp_model.features.terms import Target
from cyp_trainer.builder import Catalogue, ModelBuilder
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.features.matrices import EncodedLog
from cyp_trainer.paper.coding import Coding
from cyp_trainer.paper.examples import History, PaperExamples, make_examples, pool
from cyp_trainer.paper.parameters import Bags
from cyp_trainer.paper.settings import Parts
from cyp_trainer.topics import TopicModel, infer_codes, learn_topics, read_corpus

QUERY_WORDS = Family("query words", ("query.words",), Target.LIST)
AD_WORDS = Family("ad words by position", ("text.words",), Target.POSITION)
HELD_LISTS = 0.1
HELD_IMPRESSIONS = 0.2
_MOST_TRIALS = 10**9 - 1  # NumPy's limit for a hypergeometric draw


class Inputs:
    def __init__(self, log: ClickLog, ads: Mapping[str, Ad], rank: int, seed: int) -> None:
        self.log = log.learnable()
        self._rank = rank
        self._seed = seed
        rng = np.random.default_rng(seed)
        self.catalogue = Catalogue.of(self.log, ads)
        self.pooled, self._blocks = pool(self.log, rng)
        self.fitted_part, self.held_part = _split(self.pooled, rng)

        # The scorer's own code finds the words, so that training and serving cannot differ.
        lists = self.pooled.lists
        catalogue = Catalogue.of(self.pooled, ads)
        builder = ModelBuilder(int(lists.depth.max()), lists.schema)
        encoded = EncodedLog(lists, np.zeros(len(lists), int), catalogue, builder)
        self.ad_word_keys, of_ads = encoded.ad_features([AD_WORDS])[AD_WORDS]
        self.query_word_keys, of_searches = encoded.match_features([QUERY_WORDS])[QUERY_WORDS]
        first_slots = lists.starts[np.unique(lists.query, return_index=True)[1]]
        of_queries = of_searches[encoded.row_of_slot[Stage.SEARCH][first_slots]]
        self.query_words = Bags.of(of_queries.indptr, of_queries.indices, len(self.query_word_keys))
        self.ad_words = Bags.of(
            of_ads.indptr[: len(lists.ad_ids) + 1], of_ads.indices, len(self.ad_word_keys)
        )
        corpus = read_corpus(catalogue.texts, lists.schema)
        self._corpus = corpus
        self._texts = Bags.of(corpus.starts[: len(lists.ad_ids) + 1], corpus.words, len(corpus.vocabulary))
        self.has_text = len(self._texts.words) > 0

    @cached_property
    def topics(self) -> TopicModel:
        """From the text alone. Joint training starts here."""
        return learn_topics(self._corpus, self._rank, self._seed)

    @cached_property
    def coding(self) -> Coding:
        codes = infer_codes(self.topics, self._corpus)[: len(self.pooled.lists.ad_ids)]
        return Coding(
            self._texts, codes, self.topics.dictionary[:, :-1], self.topics.dictionary[:, -1].copy()
        )

    def examples(self, log: ClickLog, history: History, parts: Parts) -> PaperExamples:
        """`log` is the pooled log, or a part of it."""
        coec = history.coec_under_other_queries()
        query_words = self.query_words
        ad_words = self.ad_words
        if parts == Parts.LB:
            coec = np.zeros_like(coec)
            query_words = query_words.emptied()
            ad_words = ad_words.emptied()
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
