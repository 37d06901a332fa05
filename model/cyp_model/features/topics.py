"""Infers a text's topic code, by the Poisson topical coding of the paper's section 5.

With L known words, the code minimises

    -sum over words n of log(theta . beta_n + background_n) + L * (sum(theta) + PENALTY * |theta|^2)

over theta >= 0. That is O_t for word frequencies in place of counts, so a code adds up to about 1
whatever the length of the text.
"""

import numpy as np

from cyp_model.jit import leaf

PENALTY = 0.01
STEPS = 8
MIN_CODE = 0.02


@leaf
def improve_code(dictionary: np.ndarray, words: np.ndarray, code: np.ndarray, pull: np.ndarray) -> None:
    """One multiplicative step, which keeps the code non-negative. `pull` is scratch space."""
    topics = len(code)
    pull[:] = 0
    for word in words:
        beta = dictionary[word]
        rate = beta[topics]
        for k in range(topics):
            rate += code[k] * beta[k]
        share = np.float32(1) / rate
        for k in range(topics):
            pull[k] += share * beta[k]
    length = np.float32(len(words))
    for k in range(topics):
        # The floor keeps clear of denormal numbers, which are slow.
        step = pull[k] / (length * (np.float32(1) + np.float32(2 * PENALTY) * code[k]))
        code[k] = max(code[k] * step, np.float32(1e-9))


@leaf
def infer_code(dictionary: np.ndarray, words: np.ndarray, code: np.ndarray, pull: np.ndarray) -> None:
    code[:] = 1 / len(code) if len(words) else 0
    for _ in range(STEPS if len(words) else 0):
        improve_code(dictionary, words, code, pull)


@leaf
def largest(code: np.ndarray) -> int:
    best = 0
    for k in range(len(code)):
        if code[k] > code[best]:
            best = k
    return best
