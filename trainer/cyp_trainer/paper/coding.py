"""Section 5: steps on the topical coding objective O_t, between the passes over the clicks."""

from typing import NamedTuple

import numpy as np

from cyp_model.features.topics import PENALTY
from cyp_model.jit import leaf
from cyp_trainer.paper.lanes import at_least, load, spread, store, total
from cyp_trainer.paper.parameters import Bags

f32 = np.float32
_SMALLEST = 1e-6  # Lets a word that has left a topic come back.


class Coding(NamedTuple):
    texts: Bags  # of the ads, with repeats
    codes: np.ndarray  # ads x k
    dictionary: np.ndarray  # words x k: beta
    background: np.ndarray  # words: delta times the background topic


@leaf
def code_pass(coding: Coding, steps: np.ndarray, gradient: np.ndarray) -> None:
    """A projected step on each ad's code. Adds O_t's gradient in the dictionary to `gradient`."""
    texts = coding.texts
    for ad in range(len(steps)):
        words = texts.words[texts.starts[ad] : texts.starts[ad + 1]]
        code = load(coding.codes[ad])
        pull = curvature = spread(0)
        for word in words:
            beta = load(coding.dictionary[word])
            share = f32(1) / (total(code * beta) + coding.background[word])
            pull = pull + share * beta
            curvature = curvature + (share * beta) * (share * beta)
            store(gradient[word], load(gradient[word]) - share * code)
        slope = len(words) * (1 + 2 * PENALTY * code) - pull
        # A rare word makes the slope steep, and an undamped step would overshoot.
        step = steps[ad] * slope / (1 + steps[ad] * curvature)
        store(coding.codes[ad], at_least(code - step, spread(0)))


def project_to_simplex(rows: np.ndarray) -> np.ndarray:
    """The nearest distribution to each row (Duchi et al., 2008)."""
    descending = np.sort(rows)[:, ::-1]
    thresholds = (descending.cumsum(1, float) - 1) / np.arange(1, rows.shape[1] + 1)
    return np.maximum(rows - thresholds.max(1, keepdims=True).astype(rows.dtype), 0)


def dictionary_step(dictionary: np.ndarray, gradient: np.ndarray, rate: float) -> None:
    """A gradient step along the simplex, then the projection. It is scaled to be EM's step at a rate of 1."""
    beta = np.ascontiguousarray(dictionary.T)
    slope = np.ascontiguousarray(gradient.T)
    scale = beta + f32(_SMALLEST)
    mean_slope = (scale * slope).sum(1, keepdims=True) / scale.sum(1, keepdims=True)
    step = scale * (slope - mean_slope) * f32(rate) / (1 - mean_slope)
    dictionary[:] = project_to_simplex(beta - step).T
