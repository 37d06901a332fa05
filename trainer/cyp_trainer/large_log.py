"""A log that is too large to sweep over: a sample of it, and the whole of it in parts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import numpy as np

from cyp_model.kernels.hashing import keys_of, mix_all
from cyp_model.lists import FeatureColumn
from cyp_model.schema.kinds import Encoding
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.randomness import order_by_time, random_for

Result = TypeVar("Result")

ROUNDS = 10  # A log has a multiple of this many rounds of parts. The last tenth of them is held out.
PART_SLOTS = 400_000
LEAST_USERS = 1000
BUSY_USER_SHARE = 0.001  # of a sample's lists. One that has more is sampled list by list.


class LogParts(Protocol):
    """In order of time."""

    count: int
    at_once: int  # how many parts are a round, and are worked on side by side

    def map(self, step: Callable[[ClickLog], Result], numbers: range) -> list[Result]:
        """Runs `step` on each of these parts."""


@dataclass(frozen=True)
class LargeLog:
    sample: ClickLog  # It has `part`, and its `ad_ids` go on with the whole log's other ads.
    parts: LogParts
    clicked: ClickLog | None  # a sample with more of the clicks, to fit conversions on
    deepest: int  # of its lists

    def held_out(self, sample: ClickLog) -> np.ndarray:
        """A mask of the lists of the sample, or of some of it."""
        return np.asarray(sample.part) >= self.first_held_out

    @property
    def first_held_out(self) -> int:
        return self.parts.count - self.parts.count // ROUNDS

    @classmethod
    def in_memory(cls, log: ClickLog, seed: int) -> "LargeLog":
        """It is its own sample."""
        count = count_parts(len(log.slot_clicks), at_once=1)
        order = order_by_time(log.lists.time, "holding out", seed)
        part = np.empty(len(log), np.int64)
        part[order] = np.arange(len(log)) * count // len(log)
        log = replace(log, part=part)
        clicked = log if log.conversions else None
        return cls(log, _PartsInMemory(log, count), clicked, int(log.lists.depth.max()))


@dataclass
class _PartsInMemory:
    log: ClickLog
    count: int
    at_once: int = 1

    def map(self, step: Callable[[ClickLog], Result], numbers: range) -> list[Result]:
        return [step(self._part(number)) for number in numbers]

    def _part(self, number: int) -> ClickLog:
        """Without the labels that it does not use. A log may have a million, and each is hashed."""
        part = self.log.take(np.asarray(self.log.part) == number)
        features = dict(part.lists.features)
        for name in features.keys() & part.lists.schema.names("request"):
            values, labels = features[name]
            if labels is not None:
                used, values = np.unique(values, return_inverse=True)
                features[name] = FeatureColumn(values.astype(np.int32), [labels[n] for n in used.tolist()])
        return replace(part, lists=replace(part.lists, features=features), source={})


def sample_of(log: ClickLog | LargeLog) -> ClickLog:
    return log.sample if isinstance(log, LargeLog) else log


def count_parts(slots: float, at_once: int) -> int:
    step = ROUNDS * at_once
    return step * max(int(np.ceil(slots / PART_SLOTS / step)), 1)


def user_column(log: ClickLog) -> str | None:
    """The request's category that has the most values, if it has many and they recur.

    A sample keeps the lists of each such user together. Otherwise it would meet each once, and could not show
    that users differ.
    """
    counts = {}
    for column in log.lists.schema.features:
        if (
            column.level == "request"
            and column.encoding == Encoding.KEY
            and column.name in log.lists.features
        ):
            uses = np.bincount(log.lists.features[column.name].values)
            if np.count_nonzero(uses) >= LEAST_USERS and np.count_nonzero(uses > 1) >= LEAST_USERS / 10:
                counts[column.name] = np.count_nonzero(uses)
    return max(counts, key=counts.__getitem__, default=None)


def draw_by_user(log: ClickLog, seed: int) -> np.ndarray:
    """For each list a random number from 0 to 1, which a user's lists share."""
    draws = random_for("lists", seed).random(len(log))
    name = user_column(log)
    if name is None:
        return draws
    user, labels = log.lists.features[name]
    by_user = mix_all(keys_of(labels or []) + np.uint64(seed)) / 2.0**64
    is_busy = np.bincount(user) > BUSY_USER_SHARE * len(log)
    return np.where(is_busy[user], draws, by_user[user])
