"""The paper's score f(q, a), and its weight update: the passes of stochastic gradient descent.

Throughout, `p` holds the parameters, `step` their step sizes, and `floor` the least value of an ad factor.
"""

from typing import Any

import numpy as np

from cyp_model.jit import kernel, leaf
from cyp_trainer.paper.examples import MAX_BLOCK, Pairs, PaperExamples
from cyp_trainer.paper.lanes import at_least, load, spread, store, total
from cyp_trainer.paper.losses import ranking_loss, regression_loss
from cyp_trainer.paper.parameters import Bags, Parameters

f32: Any = np.float32


@leaf
def _bag(bags: Bags, text: int) -> tuple[np.ndarray, float]:
    """A text's words, and the value of each that gives the bag unit length."""
    words = bags.words[bags.starts[text] : bags.starts[text + 1]]
    return words, f32(1) / np.sqrt(f32(max(len(words), 1)))


@leaf
def _word_score(bags: Bags, text: int, weights: np.ndarray) -> float:
    words, value = _bag(bags, text)
    score = f32(0)
    for word in words:
        score += weights[word]
    return score * value


@leaf
def _word_step(bags: Bags, text: int, weights: np.ndarray, steps: np.ndarray, slope: float) -> None:
    words, value = _bag(bags, text)
    for word in words:
        weights[word] -= steps[word] * (slope * value)


@leaf
def _score(data: PaperExamples, p: Parameters, row: int) -> float:
    """The part of f that differs between the lists of a query."""
    query = data.query[row]
    first = data.starts[row]
    f = f32(0)
    products = spread(0)
    for i in range(data.starts[row + 1] - first):
        ad = data.ad[first + i]
        f += p.position[i] + p.query_bias[query, i] + p.ad_bias[ad, i]
        f += _word_score(data.ad_words, ad, p.ad_word[i]) + p.coec[i] * data.coec[first + i]
        if len(p.topic):
            products = products + load(p.topic[i]) * load(p.codes[ad])
        if len(p.ad_factors):
            positional = load(p.query_factors[query]) + load(p.deviations[query, i])
            products = products + positional * load(p.ad_factors[ad])
    return f + total(products)


@leaf
def _step(data: PaperExamples, p: Parameters, step: Parameters, floor: float, row: int, slope: float) -> None:
    query = data.query[row]
    first = data.starts[row]
    for i in range(data.starts[row + 1] - first):
        ad = data.ad[first + i]
        p.position[i] -= step.position[i] * slope
        p.query_bias[query, i] -= step.query_bias[query, i] * slope
        p.ad_bias[ad, i] -= step.ad_bias[ad, i] * slope
        p.coec[i] -= step.coec[i] * slope * data.coec[first + i]
        _word_step(data.ad_words, ad, p.ad_word[i], step.ad_word[i], slope)
        if len(p.topic):
            weights = load(p.topic[i])
            code = load(p.codes[ad])
            store(p.topic[i], weights - step.topic[i] * slope * code)
            store(p.codes[ad], at_least(code - step.codes[ad] * slope * weights, spread(0)))
        if len(p.ad_factors):
            shared = load(p.query_factors[query])
            own = load(p.deviations[query, i])
            factors = load(p.ad_factors[ad])
            store(p.query_factors[query], shared - step.query_factors[query] * slope * factors)
            store(p.deviations[query, i], own - step.deviations[query] * slope * factors)
            factors = factors - step.ad_factors[ad] * slope * (shared + own)
            store(p.ad_factors[ad], at_least(factors, spread(floor)))


@leaf
def _square(row: np.ndarray) -> float:
    return total(load(row) * load(row))


@leaf
def _reach(data: PaperExamples, p: Parameters, step: Parameters, row: int) -> float:
    """About how far a step with a slope of one moves f."""
    query = data.query[row]
    first = data.starts[row]
    reach = step.intercept[0]
    for i in range(data.starts[row + 1] - first):
        ad = data.ad[first + i]
        reach += step.position[i] + step.query_bias[query, i] + step.ad_bias[ad, i] + step.coec[i]
        reach += _word_score(data.ad_words, ad, step.ad_word[i]) * _bag(data.ad_words, ad)[1]
        if len(p.topic):
            reach += step.topic[i] * _square(p.codes[ad]) + step.codes[ad] * _square(p.topic[i])
        if len(p.ad_factors):
            reach += (step.query_factors[query] + step.deviations[query]) * _square(p.ad_factors[ad])
            reach += step.ad_factors[ad] * (_square(p.query_factors[query]) + _square(p.deviations[query, i]))
    return reach


@leaf
def _list_term(data: PaperExamples, p: Parameters, row: int) -> float:
    return p.intercept[0] + _word_score(data.query_words, data.query[row], p.query_word)


@kernel
def score_all(data: PaperExamples, p: Parameters) -> np.ndarray:
    """f for each list."""
    f = np.empty(len(data.query))
    for row in range(len(f)):
        f[row] = _list_term(data, p, row) + _score(data, p, row)
    return f


@kernel
def ranking_pass(
    data: PaperExamples, p: Parameters, step: Parameters, floor: float, loss: int, rate: float
) -> float:
    """A step for each block of rivals. Returns the loss as it was met."""
    f = np.empty(MAX_BLOCK, f32)
    slopes = np.empty(MAX_BLOCK, f32)
    met = 0.0
    for block in range(len(data.blocks) - 1):
        first = data.blocks[block]
        end = data.blocks[block + 1]
        if end - first > 1:
            for row in range(first, end):
                f[row - first] = _score(data, p, row)
            met += ranking_loss(loss, f, data.target[first:end], data.weight[first:end], slopes)
            for row in range(first, end):
                if slopes[row - first] != 0:
                    _step(data, p, step, floor, row, f32(rate) * slopes[row - first])
    return met


@leaf
def regression_pass(
    data: PaperExamples, p: Parameters, step: Parameters, floor: float, loss: int, rate: float
) -> float:
    """The same with a step for each list. It is implicit, so no deep or heavy list makes it overshoot."""
    met = 0.0
    for row in range(len(data.query)):
        f = _list_term(data, p, row) + _score(data, p, row)
        value, derivative = regression_loss(loss, f - data.target[row])
        met += data.weight[row] * value
        size = rate * data.weight[row]
        slope = f32(size * derivative / (1 + 2 * size * _reach(data, p, step, row)))
        p.intercept[0] -= step.intercept[0] * slope
        _word_step(data.query_words, data.query[row], p.query_word, step.query_word, slope)
        _step(data, p, step, floor, row, slope)
    return met


@leaf
def ctr_pass(pairs: Pairs, p: Parameters, step: Parameters, floor: float, rate: float) -> None:
    """Section 4.2: an implicit step on (CTR - Q~ . A) ** 2 for each pair. `rate` includes lambda_c."""
    for n in range(len(pairs.query)):
        query = pairs.query[n]
        ad = pairs.ad[n]
        shared = load(p.query_factors[query])
        factors = load(p.ad_factors[ad])
        to_shared = step.query_factors[query] * factors
        to_factors = step.ad_factors[ad] * shared
        size = f32(2 * rate) * pairs.weight[n]
        reach = total(to_shared * factors + to_factors * shared)
        slope = size / (f32(1) + size * reach) * (total(shared * factors) - pairs.target[n])
        store(p.query_factors[query], shared - slope * to_shared)
        store(p.ad_factors[ad], at_least(factors - slope * to_factors, spread(floor)))
