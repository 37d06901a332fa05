"""Section 4.3.3: an epoch is stochastic gradient descent on the parameters, then Omega's own update.

Each prior takes one proximal step an epoch, which is exact for L1 and stable for any lambda.
"""

from collections.abc import Callable

import numpy as np

from cyp_model.errors import CypError
from cyp_trainer.paper import omega
from cyp_trainer.paper.coding import Coding, code_pass, dictionary_step
from cyp_trainer.paper.examples import Pairs, PaperExamples
from cyp_trainer.paper.lanes import padded, rows
from cyp_trainer.paper.losses import CODES, WEIGHTS
from cyp_trainer.paper.parameters import Bags, Parameters
from cyp_trainer.paper.settings import PaperSettings, Parts, Penalty, Topics
from cyp_trainer.paper.sgd import ctr_pass, ranking_pass, regression_pass

# Up to this much evidence, an epoch is a share of a Newton step. Past it, steps fall with the square root, so
# that common features, which are nearly collinear, still converge in a few dozen epochs.
NEWTON_LIMIT = 50.0
FACTOR_SQUARE = 0.05  # The usual square of the entry that a factor is multiplied by.
MOST_LOSS_GROWTH = 2.0  # A descent that ends with more than this times its first loss has diverged.
DIVERGED = "the fit did not converge, so there is no model; lower the learning rate, or choose another loss"


class Descent:
    """`coding` is where the topics start from, or None for a model without them."""

    def __init__(
        self, data: PaperExamples, pairs: Pairs, coding: Coding | None, settings: PaperSettings
    ) -> None:
        self.data = data
        self.pairs = pairs
        self.settings = settings
        self.coding = None
        lengths = np.zeros(len(data.ad_words.starts) - 1)
        if coding:
            self.coding = coding._replace(codes=padded(coding.codes), dictionary=padded(coding.dictionary))
            lengths = np.diff(coding.texts.starts)
        self.steps = _step_sizes(data, lengths, settings)
        self.parameters = self._start(lengths > 0)
        self.omega = settings.omega_floor * np.eye(len(self.steps.position))
        tied = settings.topics == Topics.TCL
        self._floor = 0.0 if tied else -np.inf
        # Where the factors are the code, the text is their prior.
        self._without_text = np.flatnonzero(lengths == 0) if tied else slice(None)
        self.learning_curve: list[float] = []

    def _start(self, has_text: np.ndarray) -> Parameters:
        settings = self.settings
        queries, depth = self.steps.query_bias.shape
        ads = len(has_text)
        codes = self.coding.codes if self.coding else rows(0)
        if settings.parts != Parts.LB_FM_IM:
            queries = 0
            factors = rows(0)
        else:
            # Q starts at zero, so A must not. An ad with no clicks to learn from keeps to its prior mean.
            slot_weight = np.repeat(self.data.weight, np.diff(self.data.starts))
            shown = np.bincount(self.data.ad, slot_weight, ads) > 0
            random = np.random.default_rng(settings.seed).normal(size=(ads, settings.rank))
            factors = padded(random * shown[:, None] / settings.ad_factor_prior**0.5)
        if settings.topics in (Topics.TCL, Topics.TCL_REGULARISED):
            codes[~has_text] = np.abs(factors[~has_text])
            factors = codes if settings.topics == Topics.TCL else padded(codes)
        return Parameters(*map(np.zeros_like, self.steps))._replace(
            topic=rows(depth if settings.topics == Topics.TCF else 0),
            query_factors=rows(queries),
            deviations=rows(queries, depth),
            ad_factors=factors,
            codes=codes,
        )

    def run(self, after_epoch: Callable[[], None]) -> None:
        """Takes every epoch, with step sizes that fall to zero. Raises CypError if it diverges."""
        first_loss = self._click_pass(rate=0)
        for epoch in range(self.settings.epochs):
            self.epoch(1 - epoch / self.settings.epochs)
            after_epoch()
        if not self._click_pass(rate=0) <= MOST_LOSS_GROWTH * first_loss:
            raise CypError(DIVERGED)

    def _click_pass(self, rate: float) -> float:
        """Steps on every list's clicks, and returns the mean loss. At a `rate` of 0 it only measures."""
        loss = self.settings.loss
        run = ranking_pass if self.settings.ranks else regression_pass
        total = run(self.data, self.parameters, self.steps, self._floor, CODES[loss], rate * WEIGHTS[loss])
        return total / max(float(self.data.weight.sum()), 1e-12)

    def epoch(self, rate: float) -> None:
        """`rate` scales every step size."""
        settings = self.settings
        p = self.parameters
        steps = self.steps
        self.learning_curve.append(self._click_pass(rate))
        _decay(p.query_bias, steps.query_bias, rate * settings.query_bias_prior)
        _decay(p.ad_bias, steps.ad_bias, rate * settings.ad_bias_prior)
        self._penalise_coefficients(rate)
        if settings.ctr_regularisation:
            ctr_pass(self.pairs, p, steps, self._floor, rate * settings.ctr_weight)
            _decay(p.query_factors, steps.query_factors[:, None], rate * settings.query_factor_prior)
        if settings.parts == Parts.LB_FM_IM:
            self._penalise_ad_factors(rate)
            scatter = omega.shrink(p.deviations, rate * steps.deviations, self.omega)
            if not np.isfinite(scatter).all():
                raise CypError(DIVERGED)
            self.omega = omega.floored(scatter / (len(p.deviations) * settings.rank), settings.omega_floor)
        if self.coding:
            gradient = rows(len(self.coding.dictionary))
            code_pass(self.coding, rate * settings.text_weight * steps.codes, gradient)
            dictionary_step(self.coding.dictionary[:, : settings.rank], gradient[:, : settings.rank], rate)

    def _penalise_coefficients(self, rate: float) -> None:
        p = self.parameters
        steps = self.steps
        for b, step in (
            (p.query_word, steps.query_word),
            (p.ad_word, steps.ad_word),
            (p.coec, steps.coec),
            (p.topic, steps.topic[: len(p.topic), None]),
        ):
            if self.settings.penalty == Penalty.L2:
                _decay(b, step, rate * self.settings.coefficient_prior)
            else:
                threshold = step * rate * self.settings.l1_weight
                b -= b.clip(-threshold, threshold)

    def _penalise_ad_factors(self, rate: float) -> None:
        p = self.parameters
        steps = self.steps
        strength = 2 * rate * self.settings.ad_factor_prior
        if self.settings.topics == Topics.TCL_REGULARISED:
            to_factors = strength * steps.ad_factors[:, None]
            to_codes = strength * steps.codes[:, None]
            gap = (p.ad_factors - p.codes) / (1 + to_factors + to_codes)
            p.ad_factors[:] -= to_factors * gap
            np.maximum(p.codes + to_codes * gap, 0, out=p.codes)
        else:
            p.ad_factors[self._without_text] /= 1 + strength * steps.ad_factors[self._without_text, None]


def _decay(values: np.ndarray, steps: np.ndarray, prior: float) -> None:
    values *= 1 / (1 + 2 * prior * steps)


def _step_sizes(data: PaperExamples, text_lengths: np.ndarray, settings: PaperSettings) -> Parameters:
    """A step size for each parameter, from its prior and from how much of the log touches it."""
    depth = np.diff(data.starts)
    row = np.repeat(np.arange(len(depth)), depth)
    position = np.arange(len(row)) - data.starts[row]
    weight = data.weight[row] * WEIGHTS[settings.loss]

    def by_position(owner: np.ndarray, bags: Bags) -> np.ndarray:
        shape = (len(bags.starts) - 1, depth.max())
        cell = np.ravel_multi_index((owner, position), shape)
        return np.bincount(cell, weight, np.prod(shape)).reshape(shape)

    def by_word(bags: Bags, evidence: np.ndarray) -> np.ndarray:
        lengths = np.diff(bags.starts)
        return np.bincount(bags.words, np.repeat(evidence / lengths.clip(1), lengths), bags.size)

    def size(evidence: np.ndarray, prior: float | np.ndarray) -> np.ndarray:
        curvature = 2 * (prior + np.minimum(evidence, np.sqrt(evidence * NEWTON_LIMIT)))
        return (settings.learning_rate / curvature).astype(np.float32)

    queries = by_position(data.query[row], data.query_words)
    ads = by_position(data.ad, data.ad_words)
    of_queries = FACTOR_SQUARE * queries.sum(1)
    of_ads = FACTOR_SQUARE * ads.sum(1)
    positions = size(queries.sum(0), settings.coefficient_prior)
    codes = size(of_ads, settings.ad_factor_prior + settings.text_weight * text_lengths)
    return Parameters(
        intercept=positions[:1],
        position=positions,
        query_bias=size(queries, settings.query_bias_prior),
        ad_bias=size(ads, settings.ad_bias_prior),
        query_word=size(by_word(data.query_words, queries[:, 0]), settings.coefficient_prior),
        ad_word=size(np.array([by_word(data.ad_words, at) for at in ads.T]), settings.coefficient_prior),
        coec=positions,
        topic=positions,
        query_factors=size(of_queries, settings.query_factor_prior) * settings.ctr_regularisation,
        deviations=size(of_queries, 1 / settings.omega_floor),
        ad_factors=codes if settings.topics == Topics.TCL else size(of_ads, settings.ad_factor_prior),
        codes=codes,
    )
