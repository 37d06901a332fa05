"""The paper's equations written plainly, in double precision. The kernels are checked against them."""

import numpy as np

from cyp_model.features.topics import PENALTY
from cyp_trainer.paper.losses import DELTA, EPSILON, WEIGHTS


def words_of(bags, text):
    return bags.words[bags.starts[text] : bags.starts[text + 1]]


def bag_score(weights, words):
    return weights[words].sum() / np.sqrt(max(len(words), 1))


def score(p, data, row):
    """f = LB + FM + IM."""
    query = data.query[row]
    f = p.intercept[0] + bag_score(p.query_word, words_of(data.query_words, query))
    for i, slot in enumerate(range(data.starts[row], data.starts[row + 1])):
        ad = data.ad[slot]
        f += p.position[i] + p.query_bias[query, i] + p.ad_bias[ad, i]
        f += bag_score(p.ad_word[i], words_of(data.ad_words, ad)) + p.coec[i] * data.coec[slot]
        if len(p.topic):
            f += p.topic[i] @ p.codes[ad]
        if len(p.ad_factors):
            f += (p.query_factors[query] + p.deviations[query, i]) @ p.ad_factors[ad]
    return f


def click_loss(loss, f, data):
    y = data.target
    w = data.weight.astype(float)
    miss = np.abs(data.target - f)
    if loss == "gaussian":
        return w @ miss**2
    if loss == "huber":
        return w @ np.where(miss < DELTA, miss**2 / 2, DELTA * (miss - DELTA / 2))
    if loss == "svr":
        return w @ np.maximum(miss - EPSILON, 0)
    total = 0
    for block in map(range, data.blocks[:-1], data.blocks[1:]):
        for a in block:
            violators = [b for b in block if y[b] < y[a] and 1 - f[a] + f[b] > 0]
            rank = len(violators)
            share = sum(1 / j for j in range(1, rank + 1)) / rank if loss == "warp" and rank else 1
            total += share * sum(w[a] * w[b] / w[block].sum() * (1 - f[a] + f[b]) for b in violators)
    return total


def coding_loss(codes, dictionary, coding):
    """O_t. The Poisson rates of a text add up to its code's sum, because each topic is a distribution."""
    total = 0
    for ad, code in enumerate(codes):
        words = words_of(coding.texts, ad)
        total -= np.log(dictionary[words] @ code + coding.background[words]).sum()
        total += len(words) * (code.sum() + PENALTY * code @ code)
    return total


def omega_loss(deviations, omega):
    q = deviations.transpose(0, 2, 1).reshape(-1, len(omega))
    return np.trace(q @ np.linalg.inv(omega) @ q.T)


def objective(p, data, pairs, coding, omega, s):
    """O_c + lambda O_t, without the term that only Omega is in."""
    f = np.array([score(p, data, row) for row in range(len(data.query))])
    total = WEIGHTS[s.loss] * click_loss(s.loss, f, data)
    total += s.query_bias_prior * (p.query_bias**2).sum() + s.ad_bias_prior * (p.ad_bias**2).sum()
    b = np.concatenate([part.ravel() for part in (p.query_word, p.ad_word, p.coec, p.topic)])
    total += s.coefficient_prior * b @ b if s.penalty == "l2" else s.l1_weight * np.abs(b).sum()
    if s.parts == "lb+fm+im":
        total += omega_loss(p.deviations, omega)
        if s.topics != "tcl":
            mean = p.codes if s.topics == "tcl-regularised" else 0
            total += s.ad_factor_prior * ((p.ad_factors - mean) ** 2).sum()
    if s.ctr_regularisation:
        predicted = (p.query_factors[pairs.query] * p.ad_factors[pairs.ad]).sum(1)
        total += s.ctr_weight * pairs.weight @ (pairs.target - predicted) ** 2
        total += s.query_factor_prior * (p.query_factors**2).sum()
    if coding:
        total += s.text_weight * coding_loss(p.codes, coding.dictionary, coding)
    return total


def numerical_gradient(function, values, width=1e-6):
    """`function` reads `values`, which is changed in place and put back."""
    gradient = np.zeros(values.shape)
    for index in np.ndindex(values.shape):
        kept = values[index]
        ends = []
        for change in (width, -width):
            values[index] = kept + change
            ends.append(function())
        values[index] = kept
        gradient[index] = (ends[0] - ends[1]) / (2 * width)
    return gradient
