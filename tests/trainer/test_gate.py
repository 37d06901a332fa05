from dataclasses import replace

import numpy as np
import pytest

from cyp_model import Ranker
from cyp_trainer.gate import Gate, Refused
from cyp_trainer.paper.settings import PaperSettings
from cyp_trainer.settings import Settings
from cyp_trainer.train import train
from tests.trainer.logistic.planted import clicked, names, random_lists

DAY = 86_400
APPEAL = dict(zip(names("a", 30), np.linspace(0.02, 0.3, 30), strict=True))


def window(first_day, broken_days=0, timed=True, queries=40):
    """Twenty days. On the first `broken_days`, clicks are joined to the wrong ads."""
    rng = np.random.default_rng(first_day)
    shown, days = random_lists(rng, 1500, names("q", queries), list(APPEAL)), rng.integers(20, size=1500)

    def rate(n, _, ads, position):
        return APPEAL[rng.choice(list(APPEAL)) if days[n] < broken_days else ads[position]] / (position + 1)

    times = (first_day + days) * DAY
    log = clicked(rng, shown, rate, times=times if timed else None)
    return replace(log, source={"latest_log_time": int(times.max()) + 60 if timed else None})


@pytest.fixture(scope="module")
def active():
    return Ranker(train(window(10), {}, Settings(max_depth=6)), warm_options=False)


def test_a_sound_retrain_is_compared_on_the_new_day_and_keeps_the_depth(active):
    gate, log = Gate(active), window(11)
    model = train(log, {}, gate=gate)
    assert f"on {(log.lists.time == 30 * DAY).sum()} lists that neither model has seen" in gate.notes[0]
    assert model.manifest["settings"]["max_depth"] == 6


def test_a_worse_model_is_refused_unless_forced(active):
    log = window(11, broken_days=19)
    with pytest.raises(Refused, match=r"new model.*--force"):
        train(log, {}, gate=Gate(active))
    forced = Gate(active, enforced=False)
    assert train(log, {}, gate=forced).version != active.version
    assert any("RMSE is higher" in objection for objection in forced.objections)


def test_a_log_with_one_query_is_gated_too():
    active = Ranker(train(window(10, queries=1), {}), warm_options=False)
    with pytest.raises(Refused, match="new model"):
        train(window(11, broken_days=19, queries=1), {}, gate=Gate(active))


def test_a_worse_model_of_the_same_log_is_refused():
    log = window(10, timed=False)
    gate = Gate(Ranker(train(log, {}), warm_options=False), enforced=False)
    train(log, {}, gate=gate)
    assert "same held-out lists" in gate.notes[0] and not gate.objections
    train(log, {}, PaperSettings(parts="lb", epochs=1), gate=gate)
    assert any("worse on the same held-out lists" in objection for objection in gate.objections)


def test_without_times_it_says_so_and_still_catches_a_broken_join(active):
    gate = Gate(active)
    train(window(11, timed=False), {}, gate=gate)
    assert gate.notes[0].startswith("not compared")
    with pytest.raises(Refused, match="learned little"):
        train(window(11, broken_days=20, timed=False), {}, gate=Gate(active))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda log: log.take(np.arange(500)), "truncated.*impressions"),
        (lambda log: replace(log, clicks=log.clicks / 3, slot_clicks=log.slot_clicks / 3), "look missing"),
        (lambda _: window(5), "ends 5.0 days earlier"),
    ],
)
def test_a_damaged_log_is_refused(active, damage, cause):
    with pytest.raises(Refused, match=cause):
        train(damage(window(11)), {}, gate=Gate(active))
