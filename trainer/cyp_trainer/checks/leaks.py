"""Columns that give away the click: a model learns them, and no request can supply them.

A strong honest column makes a click likely. A leak makes it certain, or follows the luck of the log's own
counts more closely than the true click rates could.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import bdtr, chdtr, rel_entr

from cyp_model.ads import Ad
from cyp_model.lists import FeatureColumn
from cyp_model.times import DAY
from cyp_trainer.checks.features import logged_values
from cyp_trainer.checks.groups import group_numbers
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.coec import coec, reference_rates
from cyp_trainer.threads import side_by_side

MOST_SEPARATION = 0.84  # Youden's J. A copy of the click with 5% errors has 0.9.
CERTAIN_ODDS = 100  # times the expected odds of a click
CERTAIN_RATE = 0.8
HONEST_ODDS = 20  # Values that look certain must surely beat these odds.
NEVER = 0.01  # of the expected clicks
TOO_CLOSE = 0.25  # of the variance that chance gives a count of clicks
BY_CHANCE = 1e-5
FEW_CLICKS = 20
MANY_LABELS = 32  # A column with more is an id, and one of its values may well be a robot's.


@dataclass(frozen=True, eq=False)
class Trials:
    """Slots or lists, each of which was clicked on some of its showings. Arrays have a value for each."""

    clicked: np.ndarray
    shown: np.ndarray
    reference: np.ndarray  # the click rate that its place on the page predicts
    subject: np.ndarray  # the same number for rows that show the same thing for the same query
    keys: list[np.ndarray]  # other groups, such as ads or users, over which a click rate may be computed

    @cached_property
    def expected(self) -> np.ndarray:
        """The click rate that the subject's other showings predict."""
        clicks = np.bincount(self.subject, self.clicked)[self.subject] - self.clicked / self.shown
        usual = np.bincount(self.subject, self.shown * self.reference)[self.subject] - self.reference
        return (self.reference * coec(clicks, usual, prior_clicks=0.5)).clip(max=0.99)

    @cached_property
    def groupings(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each way to group the rows: each row's group, and a row of each group."""
        groupings = []
        for group in (np.arange(len(self.shown)), self.subject, *self.keys):
            member = np.zeros(group.max() + 1, int)
            member[group] = np.arange(len(group))
            groupings.append((group, member))
        return groupings


def find_leaks(log: ClickLog, ads: Mapping[str, Ad]) -> dict[str, str]:
    """How each leaking feature of the log or of `ads` gives away the click, by its name."""
    lists = log.lists
    columns = logged_values(lists, ads)
    of_request = set(lists.schema.names("request"))
    of_lists = {name: column for name, column in columns.items() if name in of_request}
    of_slots = {name: column for name, column in columns.items() if name not in of_request}
    if lists.depth.max() == 1:  # Here a request's column cannot be told from an ad's.
        return dict(_slot_leaks(log, columns))
    return dict(_list_leaks(log, of_lists)) | dict(_slot_leaks(log, of_slots))


def _slot_leaks(log: ClickLog, columns: Mapping[str, FeatureColumn]) -> Iterator[tuple[str, str]]:
    known = np.flatnonzero(~np.isnan(log.slot_clicks))
    if not columns or not len(known):
        return
    lists = log.lists
    row = lists.list_of_slot[known]
    ad = lists.ad[known]
    columns = {name: column.take(known) for name, column in columns.items()}
    slots = Trials(
        clicked=np.minimum(log.slot_clicks[known], log.impressions[row]),
        shown=log.impressions[row],
        reference=reference_rates(log)[known].clip(max=0.99),
        subject=group_numbers(lists.query[row], ad),
        keys=[group_numbers(ad), group_numbers(ad, lists.time[row] // DAY), *_ids(columns)],
    )
    found = side_by_side(
        lambda own: _tells_the_click(slots, own) or _counts_the_clicks(slots, own), columns.values()
    )
    for name, how in zip(columns, found, strict=True):
        if how:
            yield name, how


def _list_leaks(log: ClickLog, columns: Mapping[str, FeatureColumn]) -> Iterator[tuple[str, str]]:
    if not columns:
        return
    everything = np.arange(len(log))
    # A sum does not tell how many of its requests were clicked, unless it is of requests that were alike.
    single = everything if not (log.clicks % log.impressions).any() else np.flatnonzero(log.impressions == 1)
    keys = _ids(columns)
    lists = _list_trials(log, everything, 1, keys)
    # Where every request has a click, a count of clicks shows in those that have two.
    outcomes = [_list_trials(log, single, clicks, []) for clicks in (1, 2) if len(single)]
    for name, column in columns.items():
        found = [_tells_the_click(outcome, column.take(single)) for outcome in outcomes]
        how = next(filter(None, found), None) or _counts_the_clicks(lists, column)
        if how:
            yield name, how


def _list_trials(log: ClickLog, rows: np.ndarray, clicks: int, keys: list[np.ndarray]) -> Trials:
    """Those lists, which count as clicked when they get that many clicks."""
    shown = log.impressions[rows]
    clicked = (log.clicks[rows] - (clicks - 1) * shown).clip(0, shown)
    depth = log.lists.depth[rows]
    reference = (np.bincount(depth, clicked) + 0.5) / (np.bincount(depth, shown) + 1)
    return Trials(clicked, shown, reference[depth], group_numbers(log.lists.query[rows]), keys)


def _ids(columns: Mapping[str, FeatureColumn]) -> list[np.ndarray]:
    return [group_numbers(values) for values, labels in columns.values() if len(labels or ()) > MANY_LABELS]


def _tells_the_click(trials: Trials, column: FeatureColumn) -> str | None:
    """How the column's value tells whether one showing was clicked, if it does."""
    if min(trials.clicked.sum(), (trials.shown - trials.clicked).sum()) < FEW_CLICKS:
        return None
    bins = group_numbers(_bins(column))
    shown = np.bincount(bins, trials.shown)
    clicked = np.bincount(bins, trials.clicked)
    expected = np.bincount(bins, trials.shown * trials.expected)
    rate = clicked / shown
    usual = expected / shown

    certain = (rate >= CERTAIN_RATE) & (rate >= _at_odds(usual, CERTAIN_ODDS))
    # The top of a wide pCTR is certain too, but most of what it knows lies below.
    gain = shown * (rel_entr(rate, usual) + rel_entr(1 - rate, 1 - usual)) - 0.5
    if certain.any() and gain[certain].sum() > 0.6 * gain.sum():
        count = round(shown[certain].sum())
        clicks = round(clicked[certain].sum())
        honest = _at_odds(expected[certain].sum() / count, HONEST_ODDS)
        if bdtr(count - clicks, count, 1 - honest) < BY_CHANCE:
            return f"some of its values come with a click in {clicks:,} of {count:,} cases"

    largest = expected.argmax()
    due = expected[largest] * clicked.sum() / expected.sum()
    if due > max(clicked.sum() / 2, 5 * FEW_CLICKS) and clicked[largest] < NEVER * due:
        return f"its usual value has {clicked[largest]:,.0f} clicks where {due:,.0f} were due"

    # A showing counts by how much it surprises, so what the query and the ad already tell counts little.
    hits = np.bincount(bins, trials.clicked * (1 - trials.expected))
    misses = np.bincount(bins, (trials.shown - trials.clicked) * trials.expected)
    separation = (hits / hits.sum() - misses / misses.sum()).clip(0).sum()
    luck = 2 * np.sqrt(0.1 / clicked.sum() + 0.1 / (shown - clicked).sum())
    if separation - luck > MOST_SEPARATION:
        return f"it alone tells a click from none {(1 + separation) / 2:.0%} of the time"
    return None


def _bins(column: FeatureColumn) -> np.ndarray:
    """A few groups of like values, in which missing ones, zeros and the usual value stand apart."""
    values, labels = column
    filled = column.present
    if labels is not None:
        counts = np.bincount(values)
        if np.count_nonzero(counts) <= MANY_LABELS:
            return values
        return filled + 2 * (values == counts.argmax())
    if not filled.any():
        return filled
    tail = 0.5 ** np.arange(4, max(np.log2(filled.sum() / 8), 4))  # Rare marks are at the ends.
    edges = np.quantile(values[filled], [*tail, *np.arange(1, 8) / 8, *(1 - tail)], method="lower")
    apart = np.array([0, np.median(values[filled])])
    edges = np.unique([*edges, *apart, *np.nextafter(apart, -np.inf)])
    return np.where(filled, np.searchsorted(edges, values), -1)


def _counts_the_clicks(trials: Trials, column: FeatureColumn) -> str | None:
    """Says so if the column is computed from the clicks of the rows that share its value."""
    if column.labels is not None:
        return None
    values = np.nan_to_num(column.values)
    for group, member in trials.groupings:
        value = values[member]
        if np.count_nonzero(value[group] != values) > 0.01 * (len(group) - len(member)):
            continue  # It is no figure of these groups.
        shown = np.bincount(group, trials.shown)
        clicked = np.bincount(group, trials.clicked)
        marked = (shown > 1) & (value != 0)
        if np.count_nonzero(clicked[value == 0] == 0) >= FEW_CLICKS and _lacks_zeros(clicked[marked]):
            return "it is set only where the log itself has clicks"
        if _too_close(value[marked], clicked[marked], shown[marked]):
            return "it follows the log's own clicks more closely than chance allows"
    return None


def _lacks_zeros(clicks: np.ndarray) -> bool:
    """Whatever their rates, many groups with one click imply some with none (Chao's bound, halved)."""
    none, one, two = (np.count_nonzero(clicks == count) for count in range(3))
    due = one**2 / (4 * (two + 1))
    return bool(one >= FEW_CLICKS and none < 0.1 * (min(due, one) - 10))


def _too_close(value: np.ndarray, clicked: np.ndarray, shown: np.ndarray) -> bool:
    """Whether groups of like size and value differ in their clicks by less than chance would make them.

    They are sorted into threes, and the middle one is set against the line through the other two.
    """
    size = np.log2(shown).astype(int)
    order = np.lexsort((value, size))
    threes = order[: len(order) // 3 * 3].reshape(-1, 3)
    threes = threes[size[threes[:, 0]] == size[threes[:, 2]]]
    low, middle, high = value[threes].T
    along = np.divide(middle - low, high - low, out=np.full(len(threes), 0.5), where=high > low)
    line = np.column_stack((along - 1, np.ones(len(threes)), -along))
    variance = (clicked * (1 - clicked / shown))[threes]
    for weights in (line / shown[threes], line):  # The column may be a rate or a count.
        chance = (weights**2 * variance).sum(axis=1)
        telling = chance > 0
        # Whole numbers often agree exactly, which proves no more than a near miss would.
        distance = (weights * clicked[threes]).sum(axis=1) ** 2 + (weights**2).sum(axis=1) / 12
        squares = np.minimum(distance[telling] / chance[telling], 4)
        # Noise in the column hides the leak in large groups, so the smaller ones are also judged alone.
        counts = np.bincount(size[threes[telling, 0]]).cumsum()
        sums = np.bincount(size[threes[telling, 0]], squares).cumsum()
        if ((sums < TOO_CLOSE * counts) & (chdtr(counts, sums) < BY_CHANCE)).any():
            return True
    return False


def _at_odds(rate: np.ndarray, factor: float) -> np.ndarray:
    """The rate whose odds are `factor` times as high."""
    return factor * rate / (1 + (factor - 1) * rate)
