"""The scratch arrays that making features needs, allocated once for a request or a batch."""

from typing import Any, NamedTuple

import numpy as np

from cyp_model.features.arrays import MAX_TOPICS, ModelArrays
from cyp_model.features.bag import Bag, new_bag, put
from cyp_model.features.tokens import MAX_TOKENS, Tokens, new_tokens
from cyp_model.features.topics import MIN_CODE, infer_code, largest
from cyp_model.features.trees import MAX_TREES
from cyp_model.jit import ZERO, kernel, leaf
from cyp_model.kernels.index import find
from cyp_model.limits import MAX_COLUMNS

MAX_PHRASE = 6  # words
MAX_QUERY_WORDS = 32


class Scratch(NamedTuple):
    bag: Bag
    tokens: Tokens
    word_rows: np.ndarray
    floats: np.ndarray
    spellings: np.ndarray  # The query's runs of words, hashed as one word, to compare with brands. Ends in 0.
    lattice: np.ndarray
    inputs: np.ndarray  # the value of each of the user's columns
    open_leaves: np.ndarray  # for `score_trees`


@kernel
def new_scratch(field_count: int) -> Scratch:
    return Scratch(
        new_bag(field_count),
        new_tokens(MAX_TOKENS + ZERO),
        np.empty(MAX_TOKENS, np.int64),
        np.empty((2, MAX_TOPICS), np.float32),
        np.empty(MAX_QUERY_WORDS * MAX_PHRASE + 1, np.uint64),
        np.empty((MAX_PHRASE + 2, MAX_QUERY_WORDS + 1), np.float64),
        np.empty(MAX_COLUMNS, np.float64),
        np.empty(MAX_TREES, np.uint16),
    )


@leaf
def put_topics(model: ModelArrays, scratch: Scratch, field: Any, token_count: int) -> None:
    """Puts the largest topics of the text that is in `scratch.tokens`."""
    topics = model.dictionary.shape[1] - 1
    if topics == 0:
        return
    known = 0
    for key in scratch.tokens.keys[:token_count]:
        scratch.word_rows[known] = find(model.word_index, key)
        known += scratch.word_rows[known] >= 0
    code = scratch.floats[0, :topics]
    infer_code(model.dictionary, scratch.word_rows[:known], code, scratch.floats[1, :topics])
    for _ in range(model.factors.topics_per_ad):
        topic = largest(code)
        if code[topic] < MIN_CODE:
            break
        put(scratch.bag, field, np.uint64(topic), float(code[topic]))
        code[topic] = 0
