"""Learns phrases from the query log alone: EM on a model in which a query is independent phrases."""

from collections.abc import Sequence

import numpy as np

from cyp_model.features.arrays import ModelArrays
from cyp_model.features.bag import entries
from cyp_model.features.click_feedback import PHRASE
from cyp_model.features.families import Family
from cyp_model.features.fields import Field
from cyp_model.features.scratch import MAX_PHRASE, new_scratch
from cyp_model.features.search import describe_search
from cyp_model.features.statistics import statistic_keys
from cyp_model.features.tokens import tokenise_all
from cyp_model.jit import ZERO, kernel
from cyp_model.kernels.hashing import Strings, mix_all, pack_texts
from cyp_model.kernels.index import build_index, find
from cyp_trainer.builder import MIN_MAX_DEPTH, KeyedRows, ModelBuilder

SEGMENTS = Family("segments", ("query.segments",))
STEPS = 5
# Taken from each longer phrase's count. Without it the likeliest model has every query as one phrase.
DISCOUNT = 2.0


def learn_phrases(queries: Sequence[str]) -> KeyedRows:
    """Each phrase's probability, as statistics. A distinct query counts once, however often it was asked."""
    lines = pack_texts(queries)
    keys, counts, is_word = _runs_of_words(lines)
    index = build_index(keys, np.arange(len(keys)))
    for step in range(STEPS + 1):
        kept = np.where(is_word, counts + 0.1, counts - DISCOUNT)
        phrases = KeyedRows(statistic_keys(PHRASE, keys[kept > 0]), kept[kept > 0] / kept[kept > 0].sum())
        if step < STEPS:
            model = ModelBuilder(MIN_MAX_DEPTH, statistics={"phrases": phrases}).arrays([SEGMENTS])
            counts = _expected_counts(model, lines, index, len(keys))
    return phrases


def _runs_of_words(lines: Strings) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    lengths, tokens = tokenise_all(*lines)
    query = np.repeat(np.arange(len(lengths)), lengths)
    runs = []
    keys = np.zeros(len(query), np.uint64)
    for extra in range(MAX_PHRASE):
        end = max(len(query) - extra, 0)
        keys = mix_all(keys[:end] ^ tokens.keys[extra:])
        runs.append(keys[query[:end] == query[extra:]])
    distinct, counts = np.unique(np.concatenate(runs), return_counts=True)
    return distinct, counts, np.isin(distinct, runs[0])


@kernel
def _expected_counts(model: ModelArrays, lines: Strings, index: np.ndarray, size: int) -> np.ndarray:
    counts = np.zeros(size)
    scratch = new_scratch(len(model.wanted))
    no_values = np.full(model.layout.request_width, np.nan)
    for n in range(len(lines.starts) - 1):
        describe_search(model, scratch, lines.data[lines.starts[n] : lines.starts[n + 1]], ZERO, no_values)
        for entry in entries(scratch.bag, Field.QUERY_SEGMENTS):
            counts[find(index, scratch.bag.keys[entry])] += scratch.bag.values[entry]
    return counts
