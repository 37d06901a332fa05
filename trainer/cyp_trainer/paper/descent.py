"""Section 4.3.3: an epoch is stochastic gradient descent on the parameters, then Omega's own update.

Each prior takes one proximal step an epoch, which is exact for L1 and stable for any lambda.
"""

import numpy as np

from cyp_model.errors import CypError
from cyp_trainer.paper import omega
from cyp_trainer.paper.clicks import ctr_pass, ranking_pass, regression_pass
from cyp_trainer.paper.coding import Coding, code_pass, dictionary_step
from cyp_trainer.paper.examples import Examples, Pairs
from cyp_trainer.paper.lanes import padded, rows
from cyp_trainer.paper.losses import CODES, WEIGHTS
from cyp_trainer.paper.parameters import Parameters
from cyp_trainer.paper.settings import PaperSettings, Parts, Penalty, Topics
from cyp_trainer.paper.steps import step_sizes


class Descent:
    """`coding` is where the topics start from, or None for a model without them."""

    def __init__(self, data: Examples, pairs: Pairs, coding: Coding | None, settings: PaperSettings) -> None:
        self.data, self.pairs, self.settings = data, pairs, settings
        self.coding = coding and coding._replace(
            codes=padded(coding.codes), dictionary=padded(coding.dictionary)
        )
        lengths = np.diff(coding.texts.starts) if coding else np.zeros(len(data.ad_words.starts) - 1)
        self.steps = step_sizes(data, lengths, settings)
        self.parameters = self._start(lengths > 0)
        self.omega = settings.omega_floor * np.eye(len(self.steps.position))
        tied = settings.topics == Topics.TCL
        self._floor = 0.0 if tied else -np.inf
        # Where the factors are the code, the text is their prior.
        self._without_text = np.flatnonzero(lengths == 0) if tied else slice(None)
        self.learning_curve: list[float] = []

    def _start(self, has_text: np.ndarray) -> Parameters:
        settings, (queries, depth), ads = self.settings, self.steps.query_bias.shape, len(has_text)
        codes = self.coding.codes if self.coding else rows(0)
        if settings.parts != Parts.LB_FM_IM:
            queries, factors = 0, rows(0)
        else:
            # Q starts at zero, so A must not. An ad with no clicks to learn from keeps to its prior mean.
            shown = np.bincount(self.data.ad, np.repeat(self.data.weight, np.diff(self.data.starts)), ads) > 0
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

    def epoch(self, rate: float) -> None:
        settings, p, steps = self.settings, self.parameters, self.steps
        click_pass = ranking_pass if settings.ranks else regression_pass
        loss = click_pass(
            self.data, p, steps, self._floor, CODES[settings.loss], rate * WEIGHTS[settings.loss]
        )
        if not np.isfinite(loss):
            raise CypError("the fit diverged; lower the learning rate, or choose another loss")
        self.learning_curve.append(loss / max(float(self.data.weight.sum()), 1e-12))
        _decay(p.query_bias, steps.query_bias, rate * settings.query_bias_prior)
        _decay(p.ad_bias, steps.ad_bias, rate * settings.ad_bias_prior)
        self._penalise_coefficients(rate)
        if settings.ctr_regularisation:
            ctr_pass(self.pairs, p, steps, self._floor, rate * settings.ctr_weight)
            _decay(p.query_factors, steps.query_factors[:, None], rate * settings.query_factor_prior)
        if settings.parts == Parts.LB_FM_IM:
            self._penalise_ad_factors(rate)
            scatter = omega.shrink(p.deviations, rate * steps.deviations, self.omega)
            self.omega = omega.floored(scatter / (len(p.deviations) * settings.rank), settings.omega_floor)
        if self.coding:
            gradient = rows(len(self.coding.dictionary))
            code_pass(self.coding, rate * settings.text_weight * steps.codes, gradient)
            dictionary_step(self.coding.dictionary[:, : settings.rank], gradient[:, : settings.rank], rate)

    def _penalise_coefficients(self, rate: float) -> None:
        p, steps, prior = self.parameters, self.steps, self.settings.coefficient_prior
        for b, step in (
            (p.query_word, steps.query_word),
            (p.ad_word, steps.ad_word),
            (p.coec, steps.coec),
            (p.topic, steps.topic[: len(p.topic), None]),
        ):
            if self.settings.penalty == Penalty.L2:
                _decay(b, step, rate * prior)
            else:
                threshold = step * rate * self.settings.l1_weight
                b -= b.clip(-threshold, threshold)

    def _penalise_ad_factors(self, rate: float) -> None:
        p, steps, strength = self.parameters, self.steps, 2 * rate * self.settings.ad_factor_prior
        if self.settings.topics == Topics.TCL_REGULARISED:
            to_factors, to_codes = strength * steps.ad_factors[:, None], strength * steps.codes[:, None]
            gap = (p.ad_factors - p.codes) / (1 + to_factors + to_codes)
            p.ad_factors[:] -= to_factors * gap
            np.maximum(p.codes + to_codes * gap, 0, out=p.codes)
        else:
            p.ad_factors[self._without_text] /= 1 + strength * steps.ad_factors[self._without_text, None]


def _decay(values: np.ndarray, steps: np.ndarray, prior: float) -> None:
    values *= 1 / (1 + 2 * prior * steps)
