"""Learns phrases from the query log alone: EM on a model in which a query is independent phrases."""

from collections.abc import Sequence

import numpy as np

from cyp_model.features import facts
from cyp_model.features.bag import entries
from cyp_model.features.families import Family
from cyp_model.features.fields import Field
from cyp_model.features.search import describe_search
from cyp_model.features.tokens import tokenise_all
from cyp_model.features.workspace import MAX_PHRASE, new_workspace
from cyp_model.jit import ZERO, kernel
from cyp_model.kernels.hashing import Strings, mix_all, pack_texts
from cyp_model.kernels.index import build_index, find
from cyp_model.tables import Tables
from cyp_trainer.blueprint import MIN_MAX_DEPTH, Blueprint, Rows

STEPS = 5
# Taken from each longer phrase's count. Without it the likeliest model has every query as one phrase.
DISCOUNT = 2.0


def learn_phrases(queries: Sequence[str]) -> Rows:
    """Each phrase's probability, as facts. A distinct query counts once, however often it was asked."""
    lines = pack_texts(queries)
    keys, counts, is_word = _runs_of_words(lines)
    index = build_index(keys, np.arange(len(keys)))
    segments = {Family("segments", (Field.SEGMENT,)): Rows(keys[:0], np.empty(0))}
    for step in range(STEPS + 1):
        kept = np.where(is_word, counts + 0.1, counts - DISCOUNT)
        phrases = Rows(facts.fact_keys(facts.PHRASE, keys[kept > 0]), kept[kept > 0] / kept[kept > 0].sum())
        if step < STEPS:
            tables = Blueprint(MIN_MAX_DEPTH, facts={"phrases": phrases}, weights=segments).tables()
            counts = _expected_counts(tables, lines, index, len(keys))
    return phrases


def _runs_of_words(lines: Strings) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    lengths, tokens = tokenise_all(*lines)
    query = np.repeat(np.arange(len(lengths)), lengths)
    runs, keys = [], np.zeros(len(query), np.uint64)
    for extra in range(MAX_PHRASE):
        end = max(len(query) - extra, 0)
        keys = mix_all(keys[:end] ^ tokens.keys[extra:])
        runs.append(keys[query[:end] == query[extra:]])
    distinct, counts = np.unique(np.concatenate(runs), return_counts=True)
    return distinct, counts, np.isin(distinct, runs[0])


@kernel
def _expected_counts(tables: Tables, lines: Strings, index: np.ndarray, size: int) -> np.ndarray:
    counts, work = np.zeros(size), new_workspace()
    for n in range(len(lines.starts) - 1):
        describe_search(tables, work, lines.data[lines.starts[n] : lines.starts[n + 1]], ZERO)
        for entry in entries(work.bag, Field.SEGMENT):
            counts[find(index, work.bag.keys[entry])] += work.bag.values[entry]
    return counts
