from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from cyp_model.stores.stream import StreamEntry
from cyp_trainer.live.joining import Joiner
from tests.trainer.live.events import NOON, click, entry, impression

EVENTS = [
    ("impressions", impression("r1")),
    ("impressions", impression(2, ads=[7], clicks=[1])),
    ("impressions", impression("r3")),
    ("clicks", click("r1", "a")),
    ("clicks", click("r1", "b", time=NOON + 5)),
    ("clicks", click("2", "7")),
    ("clicks", click("r3", "not shown")),
    ("clicks", click("never shown", "a")),
    ("conversions", click("r1", "b", time=NOON + 9, value=20)),
    ("conversions", click("r1", "b", time=NOON + 99, value=20)),
]


def counted(joined):
    counts = Counter()
    for item in joined:
        counts[item.shown.request_id, "impressions"] += not item.is_late
        counts[item.shown.request_id, "clicks"] += item.new_clicks.bit_count()
        counts[item.shown.request_id, "conversions"] += item.new_conversions
    return +counts


@given(st.permutations(EVENTS * 2), st.sets(st.integers(0, 19)), st.integers(0, 20))
def test_each_event_counts_once_in_any_order_and_through_a_restart(events, settlings, restart):
    entries = [entry(NOON + n, **{kind: [event]}) for n, (kind, event) in enumerate(events)]
    joiner = Joiner()
    joined = []
    for n in range(len(entries)):
        if n == restart:
            joined += joiner.settle(NOON)
            joiner = Joiner()
            for earlier in entries[:n]:
                joiner.add(earlier)
            joiner.settle(NOON)
        joiner.add(entries[n])
        joined += joiner.settle(NOON) if n in settlings else []
    joined += joiner.settle(NOON)
    impressions = {(request_id, "impressions"): 1 for request_id in ("r1", "2", "r3")}
    outcomes = {("r1", "clicks"): 2, ("2", "clicks"): 1, ("r1", "conversions"): 2}
    assert counted(joined) == counted(joiner.settled()) == impressions | outcomes
    assert joiner.unmatched_clicks == 2


def test_the_wait_runs_from_an_impressions_time_unless_that_is_ahead():
    joiner = Joiner()
    times = {"old": NOON - 9000, "now": NOON - 1, "ahead": NOON + 9000}
    joiner.add(entry(NOON, impressions=[impression(name, time=time) for name, time in times.items()]))
    settled = [[item.shown.request_id for item in joiner.settle(NOON + shift)] for shift in (-60, -1, 0)]
    assert settled == [["old"], ["now"], ["ahead"]]


def test_an_id_that_comes_back_is_a_new_impression_with_its_own_clicks():
    joiner = Joiner()
    again = [impression("r"), impression("r", time=NOON + 3), impression("r", time=NOON + 7200)]
    clicks = [click("r", "a", time=NOON + 20), click("r", "b", time=NOON + 7220)]
    joiner.add(entry(NOON + 9000, impressions=[*again, impression("r", ads=["c"])], clicks=clicks))
    assert [item.new_clicks for item in joiner.settle(NOON + 9000)] == [0b01, 0b10, 0]


def test_only_settled_entries_are_forgotten_and_they_leave_nothing_behind():
    joiner = Joiner()
    entries = [entry(NOON + n, impressions=[impression(n)], clicks=[click("lost", n)]) for n in range(3)]
    for each in entries:
        joiner.add(each)
    joiner.settle(NOON + 1)
    assert joiner.forget(NOON + 1, older_than=0, size=joiner.size) is None
    assert joiner.forget(NOON + 1, older_than=0, size=0) == entries[1]
    assert (joiner.size, joiner.unmatched_clicks, list(joiner._by_id)) == (entries[2].size, 1, ["2"])


def test_a_damaged_entry_stops_nothing():
    joiner = Joiner()
    joiner.add(StreamEntry((1, 0), 4, b"junk"))
    sound = entry(NOON, impressions=[impression("r")])
    joiner.add(sound._replace(body=sound.body[:-12] + b"?" + sound.body[-11:]))
    joiner.add(sound)
    (joined,) = joiner.settle(NOON)
    assert joined.shown.body == sound.body
