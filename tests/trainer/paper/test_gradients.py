"""Every step of the descent, against numerical gradients of the plain objective."""

import numpy as np
import pytest
from scipy.optimize import minimize

from cyp_trainer.paper import omega
from cyp_trainer.paper.coding import Coding, code_pass, dictionary_step, project_to_simplex
from cyp_trainer.paper.descent import Descent
from cyp_trainer.paper.examples import History, make_examples, pool
from cyp_trainer.paper.lanes import padded, rows
from cyp_trainer.paper.parameters import Bags, Parameters
from cyp_trainer.paper.settings import Loss, PaperSettings
from cyp_trainer.paper.sgd import score_all
from tests.builders import make_log
from tests.trainer.paper import plain_paper as plain

RANK = 3
WORDS = 5
FACTORS = ("topic", "query_factors", "deviations", "ad_factors", "codes")


def random_bags(texts, rng):
    lengths = rng.integers(1, 4, texts)
    return Bags.of(np.cumsum([0, *lengths]), rng.integers(WORDS, size=lengths.sum()), WORDS)


def random_coding(ads, rng):
    dictionary = rng.dirichlet(np.ones(WORDS) * 5, RANK).T
    codes = rng.uniform(0.2, 0.6, (ads, RANK))
    return Coding(random_bags(ads, rng), padded(codes), padded(dictionary), np.full(WORDS, 0.06, "f4"))


def random_descent(settings):
    rng = np.random.default_rng(0)
    shown = [(f"q{n % 3}", rng.permutation(list("abcd"))[: 1 + n % 4 % 3].tolist()) for n in range(14)]
    log = make_log([(q, ads, rng.integers(9, size=len(ads)), rng.integers(10, 30)) for q, ads in shown])
    log, blocks = pool(log, rng)
    history = History(log)
    data = make_examples(
        log, blocks, history.coec_under_other_queries(), random_bags(3, rng), random_bags(4, rng)
    )
    coding = None if settings.topics == "none" else random_coding(4, rng)
    descent = Descent(data, history.pairs(), coding, settings)
    for name, values in descent.parameters._asdict().items():
        used = values[..., :RANK] if name in FACTORS else values
        used[:] = rng.uniform(0.1, 0.6, used.shape) * (
            1 if name in FACTORS[3:] else rng.choice([-1, 1], used.shape)
        )
    descent.omega = np.array([[0.3, 0.1, 0], [0.1, 0.2, -0.05], [0, -0.05, 0.25]])
    return descent


def in_doubles(descent):
    named = descent.parameters._asdict()
    p = Parameters(
        **{name: (v[..., :RANK] if name in FACTORS else v).astype(float) for name, v in named.items()}
    )
    return p._replace(ad_factors=p.codes) if descent.settings.topics == "tcl" else p


@pytest.mark.parametrize(
    "variant",
    [{"loss": loss} for loss in Loss]
    + [
        {"topics": "none", "ctr_regularisation": False},
        {"topics": "tcf", "penalty": "l1"},
        {"topics": "tcf", "loss": "gaussian", "parts": "lb+fm", "ctr_regularisation": False},
        {"topics": "tcl-regularised"},
    ],
    ids=str,
)
def test_a_small_epoch_follows_the_gradient_of_the_objective(variant):
    settings = PaperSettings(rank=RANK, ctr_weight=0.5, **variant)
    rate = 1e-3
    descent = random_descent(settings)
    p = in_doubles(descent)
    covariance = descent.omega
    data = descent.data
    coding = descent.coding
    coding = coding and coding._replace(dictionary=coding.dictionary[:, :RANK].astype(float))
    f = np.array([plain.score(p, data, row) for row in range(len(data.query))])
    assert score_all(data, descent.parameters) == pytest.approx(f, abs=1e-5)

    descent.epoch(rate)
    assert descent.learning_curve[0] * data.weight.sum() == pytest.approx(
        plain.click_loss(settings.loss, f, data), rel=0.01
    )
    for name, before, after, step in zip(p._fields, p, in_doubles(descent), descent.steps, strict=True):
        if before.size and step.any():
            expected = plain.numerical_gradient(
                lambda: plain.objective(p, data, descent.pairs, coding, covariance, settings), before
            )
            found = ((before - after).T / step.T).T / rate
            assert found == pytest.approx(expected, abs=0.05 + 0.01 * np.abs(expected).max()), name


def test_the_dictionary_follows_its_gradient_and_stays_on_the_simplex():
    coding = random_coding(20, np.random.default_rng(0))
    codes = coding.codes.astype(float)
    dictionary = coding.dictionary.astype(float)
    expected = plain.numerical_gradient(
        lambda: plain.coding_loss(codes, dictionary, coding), dictionary[:, :RANK]
    )
    losses = []
    for step in range(5):
        losses.append(plain.coding_loss(codes, coding.dictionary, coding))
        gradient = rows(WORDS)
        code_pass(coding, np.zeros(20, "f4"), gradient)
        if step == 0:
            assert gradient[:, :RANK] == pytest.approx(expected, rel=1e-4)
        dictionary_step(coding.dictionary[:, :RANK], gradient[:, :RANK], 1)
    assert np.all(np.diff(losses) < 0)
    assert coding.dictionary.min() >= 0
    assert coding.dictionary[:, :RANK].sum(0) == pytest.approx(1, abs=1e-5)


def test_the_projection_is_the_nearest_distribution():
    points = np.random.default_rng(0).normal(size=(5, 6))
    for point, projected in zip(points, project_to_simplex(points), strict=True):
        nearest = minimize(
            lambda x, point=point: ((x - point) ** 2).sum(),
            np.full(6, 1 / 6),
            bounds=[(0, 1)] * 6,
            tol=1e-12,
            constraints={"type": "eq", "fun": lambda x: x.sum() - 1},
        )
        assert projected == pytest.approx(nearest.x, abs=1e-4)


def test_omegas_update_is_where_its_gradient_vanishes():
    deviations = np.random.default_rng(0).normal(size=(20, 3, RANK))
    count = 20 * RANK
    best = omega.shrink(padded(deviations), np.zeros(20, "f4"), np.eye(3) + 0.2).astype(float) / count
    gradient = plain.numerical_gradient(
        lambda: count * np.linalg.slogdet(best)[1] + plain.omega_loss(deviations, best), best
    )
    assert gradient == pytest.approx(0, abs=1e-3)
    assert omega.floored(best, 0.1) == pytest.approx(best)


@pytest.mark.parametrize("collapsed", [np.zeros((3, 3)), np.full((3, 3), 1e-9)])
def test_omega_is_floored(collapsed):
    variances = np.linalg.eigvalsh(omega.floored(collapsed, 0.1))
    assert variances.mean() == pytest.approx(0.1)
    assert variances.min() > 0.02
