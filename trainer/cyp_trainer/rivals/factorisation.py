"""Two rivals that factorise the query-by-ad matrix: PMF, and MFCM, which adds examination."""

import numpy as np

from cyp_trainer.rivals.slots import Slots
from cyp_trainer.rivals.training import Scorer, Training

RANK = 8
SWEEPS = 8
# Prior precisions, for click rates measured in units of their mean. A held-out fold picks among them.
BIAS_PRIORS = (1.0, 3.0, 10.0, 30.0)
FACTOR_PRIORS = (1.0, 3.0, 10.0, 100.0)
# However often a slot was shown, the model's own error leaves it worth at most this many clicks.
MOST_CLICKS = 30.0


class Factorisation:
    """rate = examination[position] * (1 + query bias + ad bias + U[query] . V[ad]), at its MAP."""

    def __init__(
        self, training: Training, shown: np.ndarray, priors: tuple[float, float], by_position: bool
    ) -> None:
        slots = training.slots
        self.training = training
        self.by_position = by_position
        self.sides = [slots.by(("query",)), slots.by(("ad",))]
        self.biases = [np.zeros(len(side)) for side in self.sides]
        random = np.random.default_rng(training.seed)
        self.factors = [random.normal(0, 0.1, (RANK, len(side))) for side in self.sides]
        for factors in self.factors:
            factors[:, -1] = 0
        rate = training.clicks / training.shown
        place = slots.position * by_position
        relevance = self._relevance(*(side.index for side in self.sides))
        for _ in range(SWEEPS):
            clicks = np.bincount(place, rate * shown)
            self.examination = (clicks + 0.5) / (np.bincount(place, shown * relevance.clip(0)) + 1)
            expected = shown * self.examination[place]
            target = rate / self.examination[place]
            weight = expected / (1 + expected / MOST_CLICKS)
            relevance = target - self._sweep(target - relevance, weight, *priors)

    def _sweep(
        self, residual: np.ndarray, weight: np.ndarray, bias_prior: float, factor_prior: float
    ) -> np.ndarray:
        """Alternating least squares, one coordinate at a time. Returns the new residual."""

        def solve(side: int, values: np.ndarray, x: np.ndarray | float, prior: float) -> None:
            groups = self.sides[side]
            weighted = weight * x
            step = (groups.total(weighted * residual) - prior * values) / (groups.total(weighted * x) + prior)
            values += step
            residual[:] -= step[groups.index] * x

        for side in (0, 1):
            solve(side, self.biases[side], 1.0, bias_prior)
        for k in range(RANK):
            for side, other in ((0, 1), (1, 0)):
                partner = self.factors[other][k][self.sides[other].index]
                solve(side, self.factors[side][k], partner, factor_prior)
        return residual

    def _relevance(self, query: np.ndarray, ad: np.ndarray) -> np.ndarray:
        interaction = np.einsum("kn,kn->n", self.factors[0][:, query], self.factors[1][:, ad])
        return 1 + self.biases[0][query] + self.biases[1][ad] + interaction

    def rates(self, slots: Slots) -> np.ndarray:
        examination = self.examination[self.training.seen_position(slots) * self.by_position]
        return examination * self._relevance(*(side.find(slots) for side in self.sides))


def _fit(training: Training, by_position: bool) -> Scorer:
    held_out = training.folds(training.slots.row, 5) == 1

    def error(priors: tuple[float, float]) -> float:
        trial = Factorisation(training, training.shown * ~held_out, priors, by_position)
        miss = trial.rates(training.slots).clip(0, 1) - training.clicks / training.shown
        return float((training.shown * miss**2)[held_out].sum())

    bias_prior = min(BIAS_PRIORS, key=lambda prior: error((prior, FACTOR_PRIORS[-1])))
    factor_prior = min(FACTOR_PRIORS, key=lambda prior: error((bias_prior, prior)))
    model = Factorisation(training, training.shown, (bias_prior, factor_prior), by_position)
    return training.scorer(lambda slots, _: model.rates(slots))


def fit_pmf(training: Training) -> Scorer:
    return _fit(training, by_position=False)


def fit_mfcm(training: Training) -> Scorer:
    return _fit(training, by_position=True)
