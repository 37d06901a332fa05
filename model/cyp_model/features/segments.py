"""Splits a query into phrases, each with the probability that it is one of the query's segments."""

import numpy as np

from cyp_model.features.bag import put
from cyp_model.features.facts import PHRASE, find_fact
from cyp_model.features.fields import Field
from cyp_model.features.workspace import MAX_PHRASE, Workspace
from cyp_model.jit import leaf
from cyp_model.kernels.hashing import mix
from cyp_model.tables import Tables

MIN_CONFIDENCE = 0.05
UNSEEN_WORD = 1e-7


@leaf
def put_segments(tables: Tables, work: Workspace, count: int) -> None:
    """Forward-backward over every way to cut the words in `work.tokens` into independent phrases."""
    words, chance = work.tokens.keys, work.lattice  # chance[extra words, first word]
    forward, backward = work.lattice[MAX_PHRASE], work.lattice[MAX_PHRASE + 1]
    forward[:] = 0
    forward[0] = backward[count] = 1
    for first in range(count):
        key = np.uint64(0)
        for extra in range(min(MAX_PHRASE, count - first)):
            key = mix(key ^ words[first + extra])
            fact = find_fact(tables.fact_index, PHRASE, key)
            chance[extra, first] = tables.facts[fact] if fact >= 0 else UNSEEN_WORD * (extra == 0)
            forward[first + extra + 1] += forward[first] * chance[extra, first]
    for first in range(count - 1, -1, -1):
        backward[first] = 0
        for extra in range(min(MAX_PHRASE, count - first)):
            backward[first] += chance[extra, first] * backward[first + extra + 1]
    for first in range(count):
        key = np.uint64(0)
        for extra in range(min(MAX_PHRASE, count - first)):
            key = mix(key ^ words[first + extra])
            confidence = forward[first] * chance[extra, first] * backward[first + extra + 1] / forward[count]
            if confidence >= MIN_CONFIDENCE:
                put(work.bag, Field.SEGMENT, key, confidence)
