"""The paper's parameters, for d positions. A table that is switched off has no rows."""

from typing import NamedTuple

import numpy as np


class Bags(NamedTuple):
    """The words of many texts: text n has `words[starts[n] : starts[n + 1]]`."""

    starts: np.ndarray  # int64
    words: np.ndarray  # uint32
    size: int  # of the vocabulary

    @classmethod
    def of(cls, starts: np.ndarray, words: np.ndarray, size: int) -> "Bags":
        return cls(starts.astype(np.int64), words[: starts[-1]].astype(np.uint32), size)

    def emptied(self) -> "Bags":
        return Bags.of(np.zeros_like(self.starts), self.words, 0)


class Parameters(NamedTuple):
    """All float32, with k padded to LANES. Step sizes have the same form, without the axis k."""

    # LB. The mean of each position's biases is held apart, as `position`, so that it is not shrunk.
    intercept: np.ndarray  # mu_0, in an array of one
    position: np.ndarray  # d
    query_bias: np.ndarray  # queries x d
    ad_bias: np.ndarray  # ads x d
    # FM: the coefficients b.
    query_word: np.ndarray  # words
    ad_word: np.ndarray  # d x words
    coec: np.ndarray  # d
    topic: np.ndarray  # d x k, under TCF
    # IM. The positional factors Q(i) are `query_factors + deviations[:, i]`.
    query_factors: np.ndarray  # queries x k: Q~, which stays zero without CTR regularisation
    deviations: np.ndarray  # queries x d x k: Q - Q'
    ad_factors: np.ndarray  # ads x k: A. Under TCL it is the very array `codes`.
    codes: np.ndarray  # ads x k: theta
