"""UBM, BBM and TCM, on users who behave as each of them says."""

import itertools

import numpy as np
import pytest

from cyp_trainer.reading import read_events, read_log
from cyp_trainer.rivals import RIVALS, Training
from cyp_trainer.rivals.browsing import GRID, BayesianBrowsing, UserBrowsing, browse, split_by_last_click
from cyp_trainer.rivals.temporal import TemporalClicks, fit_parameters, sequence_probabilities
from tests.builders import make_lists, make_log

EXAMINATION = np.array([[0.9, 0, 0], [0.6, 0.2, 0], [0.4, 0.1, 0.3]])


def pattern_probability(pattern, relevance):
    probability = 1.0
    last = 0
    for position, clicked in enumerate(pattern):
        click = relevance[position] * EXAMINATION[position, last]
        probability *= click if clicked else 1 - click
        last = position + 1 if clicked else last
    return probability


PATTERNS = np.array(list(itertools.product((0, 1), repeat=3)))


def test_browsing_sums_over_every_pattern_of_clicks():
    relevance = np.array([0.5, 0.7, 0.2])
    slots = Training(make_log([("q", ["a", "b", "c"], [1, 0, 0], 1)]), {}).slots
    expected = sum(pattern * pattern_probability(pattern, relevance) for pattern in PATTERNS)
    assert browse(slots, relevance, EXAMINATION) == pytest.approx(expected)


def test_the_last_click_is_exact_for_one_impression():
    training = Training(make_log([("q", ["a", "b", "c"], [1, 0, 1], 1)]), {})
    _, second, third = split_by_last_click(training, np.full(3, 0.5), EXAMINATION)
    assert second[3].tolist() == [[0, 1]]
    assert third[2].tolist() == [[0, 1, 0]]


@pytest.mark.parametrize("pooled", [False, True])
def test_ubm_recovers_planted_users(pooled):
    relevance = dict(zip("abcde", (0.9, 0.6, 0.4, 0.2, 0.1), strict=True))
    rows = []
    truth = []
    lists = list(itertools.permutations(relevance, 3))
    for ads in lists:
        shares = np.array([pattern_probability(p, [relevance[ad] for ad in ads]) for p in PATTERNS])
        truth += list(shares @ PATTERNS)
        if pooled:
            rows.append(("q", ads, 1e4 * shares @ PATTERNS, 1e4))
        else:
            rows += [("q", ads, 1e4 * s * p, 1e4 * s) for s, p in zip(shares, PATTERNS, strict=True)]
    training = Training(make_log(rows), {})
    found = RIVALS["UBM"](training)(make_lists([("q", ads) for ads in lists])).click_rates
    assert found == pytest.approx(truth, abs=0.03 if pooled else 0.005)
    if not pooled:
        examination = np.tril(UserBrowsing(training).examination[:3, :3])
        assert examination / examination[0, 0] == pytest.approx(EXAMINATION / 0.9, abs=0.02)


def test_bbm_has_the_posterior_worked_by_hand():
    # Half of the impressions are clicked, so beta is 1 and each posterior is a Beta distribution.
    training = Training(make_log([("q", ["a"], [3], 4), ("q", ["b"], [1], 4)]), {})
    slots = training.encode(make_lists([("q", ["a", "b", "new"])]))
    assert BayesianBrowsing(training).relevance(slots) == pytest.approx([4 / 6, 2 / 6, 1 / 2], abs=1e-3)


@pytest.mark.parametrize("parameters", [(1, 0, 4), (0.5, 2, 0), (0.7, 0.5, 1)])
def test_tcm_sequences_are_a_distribution(parameters):
    table = sequence_probabilities(*parameters)
    assert table.min() >= 0
    assert np.allclose(table.sum(0), 1)


def temporal_user(r1, r2, advantage, rng, gamma=0.8, alpha=0.5, beta=1.3):
    """The positions clicked, in order."""
    relevance = (r1, r2)
    first = int(r2 - r1 > advantage)
    if rng.random() > gamma * relevance[first]:
        return ()
    goes_on = rng.random() < beta - alpha * relevance[first] - relevance[1 - first]
    return (first, 1 - first) if goes_on and rng.random() < relevance[1 - first] else (first,)


def test_tcm_recovers_planted_parameters():
    rng = np.random.default_rng(0)
    sequences = [temporal_user(*values, rng) for values in rng.random((300_000, 3)).tolist()]
    counts = np.array([sequences.count(s) for s in ((), (0,), (1,), (0, 1), (1, 0))])
    gamma, alpha, beta = fit_parameters(counts)
    assert gamma == pytest.approx(0.8, abs=0.01)
    assert (alpha, beta) == pytest.approx((0.5, 1.3), abs=0.1)


def test_tcm_learns_from_the_order_of_clicks(tmp_path):
    rng = np.random.default_rng(0)
    # The two queries have the same clicks, in another order.
    shown = [("down", (0, 1))] * 10 + [("up", (1, 0))] * 10
    shown += [(f"q{n}", temporal_user(*rng.random(3), rng)) for n in range(1000)]
    lines = ["request_id,query,position,ad_id,clicks,click_time"]
    for request, (query, order) in enumerate(shown):
        for position, ad in enumerate("abc"):
            time = f"2024-01-01T00:00:0{order.index(position)}Z" if position in order else ""
            lines.append(f"{request},{query},{position + 1},{ad},{int(position in order)},{time}")
    path = tmp_path / "events.csv"
    path.write_text("\n".join(lines))
    events = read_events(path)
    training = Training(read_log(path), {}, events=events)

    model = TemporalClicks(training.encode(events.log.lists), events)
    lists = make_lists([("down", ["a", "b"]), ("up", ["a", "b"])])
    a_down, b_down, a_up, b_up = model.relevance[model.pairs.find(training.encode(lists))] @ GRID
    assert a_down > a_up + 0.1
    assert b_up > b_down + 0.1
    rates = RIVALS["TCM"](training)(events.log.lists).click_rates
    assert rates.reshape(-1, 3).mean(0) == pytest.approx(
        events.log.slot_clicks.reshape(-1, 3).mean(0), abs=0.03
    )
