import sys
from itertools import count

import pytest

from cyp_service import pacing


@pytest.fixture
def rests(monkeypatch):
    """The clock moves a tenth of a turn each time that it is read."""
    ticks = count()
    rests = []
    monkeypatch.setattr(pacing.time, "perf_counter", lambda: next(ticks) * pacing.TURN_SECONDS / 10)
    monkeypatch.setattr(pacing.time, "sleep", rests.append)
    return rests


def work(calls):
    for _ in range(calls):
        abs(0)


def test_work_rests_after_each_turn_and_only_within_the_block(rests):
    with pytest.raises(ZeroDivisionError), pacing.paced():
        work(110)
        divmod(1, 0)
    work(1000)
    assert 19 <= len(rests) <= 24
    assert sys.getprofile() is None


def test_long_work_goes_on_at_full_speed(rests, monkeypatch):
    monkeypatch.setattr(pacing, "LONGEST_SECONDS", 5 * pacing.TURN_SECONDS)
    with pacing.paced():
        work(1000)
    assert 4 <= len(rests) <= 5
