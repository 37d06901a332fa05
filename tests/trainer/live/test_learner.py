"""The learner in this process, a step at a time. tests/service/test_feedback.py kills real ones."""

import time
from threading import Event

import pyarrow.parquet as pq
import pytest

from cyp_model.stores import StoreError, open_store
from cyp_model.stores.stream import BEGINNING
from cyp_trainer.live import learner as learning
from cyp_trainer.live import publishing
from cyp_trainer.live.archive import Archive
from cyp_trainer.live.learner import Learner, LearnSettings
from cyp_trainer.live.lease import Lease
from cyp_trainer.reading import read_log
from tests.service.trained import edition
from tests.trainer.live.events import NOON, click, impression, send, taken_clicks


@pytest.fixture
def store(tmp_path, model):
    store = open_store(tmp_path / "store")
    store.publish(model)
    return store


@pytest.fixture
def start(store, tmp_path, monkeypatch):
    """Starts a learner, which takes the lease from any other."""
    monkeypatch.setattr(learning, "PUBLISH_SECONDS", 0)
    monkeypatch.setattr(learning, "REFIT_REST", 0)

    def start(**settings):
        lease = Lease(store.learned, seconds=0.01)
        lease.take(Event())
        return Learner(store, lease, LearnSettings(tmp_path / "archive", **{"wait_seconds": 0} | settings))

    return start


def catch_up(learner):
    while learner.step():
        pass
    return learner


def served(store):
    overlay = store.learned.state().overlay
    deltas = map(store.learned.read, overlay.deltas if overlay else [])
    return {key: value for delta in deltas for key, value in zip(*delta, strict=True)}


def archived(tmp_path):
    counts = read_log([tmp_path / "archive"]).counts()
    return counts["impressions"], counts["clicks"]


def clicks_of(rows):
    return sum(sum(row["clicks"]) for row in rows)


def test_a_successor_comes_to_the_same_state_and_fences_the_first_out(store, start, audience, tmp_path):
    rows = audience.traffic(600, hours=0.01)
    first = catch_up(start())
    send(store, impressions=rows[:200])
    catch_up(first).checkpoint()
    send(store, impressions=rows[100:])
    catch_up(first)
    before = served(store)

    second = catch_up(start())
    assert served(store) == pytest.approx(before, abs=1e-6)
    with pytest.raises(StoreError, match="another learner"):
        first.checkpoint()  # It has written its file all the same.
    second.checkpoint()
    totals = store.learned.state().report.totals.arms["active"]
    assert (totals.impressions, totals.clicks) == archived(tmp_path) == (600, clicks_of(rows))


def test_an_impression_waits_through_a_restart_and_a_late_outcome_reaches_the_archive(store, start, tmp_path):
    send(store, impressions=[impression("r", time=time.time()), impression("other")])
    catch_up(start(wait_seconds=3600)).checkpoint()
    catch_up(start(wait_seconds=0)).checkpoint()
    assert archived(tmp_path) == (2, 0)

    bought = [click("r", "b", time=NOON + n, value=5) for n in (2, 1, 1)]
    send(store, clicks=[click("r", "b")], conversions=bought)
    catch_up(start()).checkpoint()
    assert archived(tmp_path) == (2, 1)
    (row,) = [row for row in pq.read_table(tmp_path / "archive").to_pylist() if any(row["clicks"])]
    assert (row["conversions"], row["conversion_value"]) == ([0, 2], [0, 10])
    assert row["conversion_time"][1].timestamp() == NOON + 1


def test_clicks_that_all_come_after_their_impressions_are_learned_as_if_in_time(store, start, audience):
    rows = audience.traffic(1000)
    clicks = [event for row in rows for event in taken_clicks(row)]
    learner = catch_up(start())
    send(store, impressions=rows)
    catch_up(learner)
    assert (store.learned.state().report.fallback, served(store)) == ("no_clicks", {})

    send(store, clicks=clicks)
    catch_up(learner)
    mended = served(store)
    catch_up(start())
    assert mended == served(store) != {}


def test_a_new_model_catches_up_from_its_logs_end_and_a_rollback_starts_afresh(store, start, audience, model):
    rows = audience.traffic(300)
    learner = catch_up(start())
    send(store, impressions=rows)
    catch_up(learner)
    newer = edition(model, 1)
    newer.manifest["latest_log_time"] = rows[199]["time"]
    store.publish(newer)
    catch_up(learner)
    assert (store.learned.state().overlay.version, learner._fit.impressions) == (newer.version, 100)

    store.rollback()
    catch_up(learner)
    assert served(store) == {}
    assert store.learned.backend.uploads() == set()
    send(store, impressions=audience.traffic(50))
    assert catch_up(start())._fit.impressions == 50


def test_deltas_are_small_and_their_chain_is_bounded(store, start, audience, monkeypatch):
    monkeypatch.setattr(publishing, "MAX_CHAIN", 3)
    send(store, impressions=audience.traffic(500, hours=0.01))
    learner = catch_up(start())
    chains = []
    for _ in range(5):
        send(store, impressions=audience.traffic(1, hours=0))
        catch_up(learner)
        chains.append(store.learned.state().overlay.deltas)
    assert list(map(len, chains)) == [2, 3, 4, 1, 2]
    assert chains[-1][1].size < chains[-1][0].size / 10
    assert store.learned.backend.uploads() == {delta.upload for delta in chains[-1]}
    assert served(store) == dict(zip(*learner._fit.weights.take_changes(whole=True), strict=True))


def test_a_full_stream_is_trimmed_only_once_it_is_archived(store, start, audience, tmp_path):
    limit = 100_000
    sent = 0
    while send(store, limit, impressions=audience.traffic(20)):
        sent += 20
    learner = catch_up(start(stream_bytes=limit))
    learner.checkpoint()
    assert 0 < sum(entry.size for entry in store.stream.read(BEGINNING, 100)) <= 0.75 * limit
    assert send(store, limit, impressions=audience.traffic(20))
    catch_up(start(stream_bytes=limit)).checkpoint()
    assert archived(tmp_path)[0] == pq.read_table(tmp_path / "archive").num_rows == sent + 20


def test_retention_counts_from_arrival_and_spares_other_files(store, start, tmp_path):
    send(store, impressions=[impression("years ago", time=1_500_000_000)])
    catch_up(start()).checkpoint()
    (file,) = (tmp_path / "archive").glob("*/*")
    mine = tmp_path / "archive/2001-01-01/120000-mine.parquet"
    mine.parent.mkdir()
    mine.touch()
    Archive(tmp_path / "archive", 3600).expire(time.time() + 3500)
    assert file.exists()
    Archive(tmp_path / "archive", 3600).expire(time.time() + 3700)
    assert sorted((tmp_path / "archive").rglob("*")) == [mine.parent, mine]


def test_feedback_is_archived_before_there_is_a_model(store, start, tmp_path):
    (tmp_path / "store/default/state.json").unlink()
    send(
        store,
        impressions=[impression("r", clicks=[0, 1], device=3), impression("no ads", ads=[]), impression("s")],
    )
    catch_up(start()).checkpoint()
    assert archived(tmp_path)[1] == 1
    assert served(store) == {}
