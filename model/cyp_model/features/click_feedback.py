"""The talk's click-feedback features, which are off by default: COEC, its mixture, and query segments.

A history is a cross of fields, such as the query and the domain, at which clicks were counted. Its COEC is
its clicks over the clicks that its positions would lead one to expect. Segments are the query's phrases,
which histories and families can cross like any other field.
"""

import numpy as np

from cyp_model.features.arrays import ModelArrays
from cyp_model.features.bag import Bag, clear, cross, put, put_bin
from cyp_model.features.fields import FIRST_HISTORY_FIELD, MAX_HISTORIES, Field, built_in_fields
from cyp_model.features.scratch import MAX_PHRASE, Scratch
from cyp_model.features.statistics import find_statistic
from cyp_model.jit import leaf
from cyp_model.kernels.hashing import mix, salt_of
from cyp_model.kernels.index import find

PRIOR_CLICKS = 2.0
PHRASE = salt_of("phrase")  # the statistic that holds a phrase's probability
MIN_CONFIDENCE = 0.05  # of a segment
UNSEEN_WORD = 1e-7  # its probability as a phrase
LOG_WEIGHT, MEAN, VARIANCE = range(3)  # A mixture has shape (3, components, histories).
_MIXTURE_FIELDS = built_in_fields("history")


@leaf
def _put_histories(model: ModelArrays, bag: Bag, era: int) -> None:
    """A history's statistic is (clicks, expected clicks), once for each era. A served model has one era."""
    for n in range(len(model.histories)):
        history = model.histories[n]
        weight = log_coec = total_expected = 0.0
        for entry in cross(bag, history.salt, history.fields):
            counts = find(model.statistic_index, bag.keys[entry])
            if counts >= 0 and model.statistics[counts + 2 * era + 1] > 0:
                clicks = model.statistics[counts + 2 * era]
                expected = model.statistics[counts + 2 * era + 1]
                confidence = bag.values[entry]
                weight += confidence
                log_coec += confidence * np.log((clicks + PRIOR_CLICKS) / (expected + PRIOR_CLICKS))
                total_expected += confidence * expected
        coec_field = FIRST_HISTORY_FIELD + n
        expected_field = coec_field + MAX_HISTORIES
        clear(bag, coec_field)
        clear(bag, expected_field)
        # Without history the weight is 0, and both numbers are NaN.
        put_bin(bag, coec_field, log_coec / weight, model.edges)
        put_bin(bag, expected_field, np.log1p(total_expected / weight), model.edges)


@leaf
def mixture_posterior(mixture: np.ndarray, observed: np.ndarray, posterior: np.ndarray) -> None:
    """Fills in each diagonal Gaussian component's probability, given the values that are not NaN."""
    highest = -np.inf
    for c in range(len(posterior)):
        log_joint = mixture[LOG_WEIGHT, c, 0]
        for n in range(len(observed)):
            if not np.isnan(observed[n]):
                variance = mixture[VARIANCE, c, n]
                log_joint -= 0.5 * ((observed[n] - mixture[MEAN, c, n]) ** 2 / variance + np.log(variance))
        posterior[c] = log_joint
        highest = max(highest, log_joint)
    total = 0.0
    for c in range(len(posterior)):
        posterior[c] = np.exp(posterior[c] - highest)
        total += posterior[c]
    for c in range(len(posterior)):
        posterior[c] /= total


@leaf
def _put_mixture(mixture: np.ndarray, bag: Bag, observed: np.ndarray, posterior: np.ndarray) -> None:
    for field in _MIXTURE_FIELDS:
        clear(bag, field)
    mixture_posterior(mixture, observed, posterior)
    for c in range(len(posterior)):
        put(bag, Field.HISTORY_POSTERIOR, np.uint64(c), float(posterior[c]))
    for n in range(len(observed)):
        if np.isnan(observed[n]):
            mean = square = 0.0
            for c in range(len(posterior)):
                mean += posterior[c] * mixture[MEAN, c, n]
                square += posterior[c] * (mixture[VARIANCE, c, n] + mixture[MEAN, c, n] ** 2)
            put(bag, Field.HISTORY_IMPUTED_MEAN, np.uint64(n), mean)
            put(bag, Field.HISTORY_IMPUTED_VARIANCE, np.uint64(n), square - mean**2)


@leaf
def put_click_feedback(model: ModelArrays, scratch: Scratch, era: int) -> None:
    """Puts the histories of the match that is in the bag, and what the mixture makes of them."""
    _put_histories(model, scratch.bag, era)
    if model.mixture.size:
        coecs = scratch.bag.numbers[FIRST_HISTORY_FIELD : FIRST_HISTORY_FIELD + len(model.histories)]
        _put_mixture(model.mixture, scratch.bag, coecs, scratch.floats[0, : model.mixture.shape[1]])


@leaf
def put_segments(model: ModelArrays, scratch: Scratch, count: int) -> None:
    """Forward-backward over every way to cut the words in `scratch.tokens` into independent phrases."""
    words = scratch.tokens.keys
    chance = scratch.lattice  # chance[extra words, first word]
    forward = scratch.lattice[MAX_PHRASE]
    backward = scratch.lattice[MAX_PHRASE + 1]
    forward[:] = 0
    forward[0] = backward[count] = 1
    for first in range(count):
        key = np.uint64(0)
        for extra in range(min(MAX_PHRASE, count - first)):
            key = mix(key ^ words[first + extra])
            known = find_statistic(model, PHRASE, key)
            chance[extra, first] = model.statistics[known] if known >= 0 else UNSEEN_WORD * (extra == 0)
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
                put(scratch.bag, Field.QUERY_SEGMENTS, key, confidence)
