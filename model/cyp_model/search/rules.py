"""Turns a request's constraints into what the search reads, and refuses those that contradict each other."""

import re
from typing import NamedTuple

import numpy as np

from cyp_model.errors import RequestError
from cyp_model.features.ad import host_of
from cyp_model.features.fields import Field
from cyp_model.limits import MAX_DEPTH
from cyp_model.requests.messages import ComposeRequest
from cyp_model.scene import Scene

OPEN = -1
_MAX_LABELS = 16  # of a blocked domain
_AFTER_HOST = re.compile("[:?#]")


class Rules(NamedTuple):
    """Ads are named by their row in the scene."""

    click_values: np.ndarray  # scaled to at most 1
    groups: np.ndarray  # A list has at most one ad of a group. Each group is named by one of its ads.
    pinned: np.ndarray  # the ad at each position, or OPEN
    free: np.ndarray  # the ads that may take an open position
    min_depth: int
    max_depth: int  # There are enough groups to fill it.
    min_click_rate: float


def infeasible(message: str, field: str) -> RequestError:
    return RequestError("infeasible", message, field)


def rules_of(scene: Scene, request: ComposeRequest, click_values: np.ndarray) -> Rules:
    max_depth, free = scene.ranker.depth_limit(request.max_depth), np.arange(len(scene.ids))
    asked_depth, min_click_rate = request.min_depth or 0, request.min_click_rate or 0.0
    if asked_depth > max_depth:
        raise infeasible(f"min_depth is past the maximum depth, {max_depth}; lower it", "min_depth")
    if min_click_rate:
        scene.need_click_rates("min_click_rate")
    groups = _advertisers(scene.records) if request.one_per_advertiser else free
    if request.blocked_domains:
        free = free[~_blocked(scene, request.blocked_domains)]

    pinned, pins = np.full(MAX_DEPTH, OPEN), request.pinned or {}
    for ad, position in pins.items():
        if ad not in scene.ids:
            raise infeasible(f"the pinned ad {ad!r} is not a candidate; add it", "pinned")
        if position > max_depth:
            raise infeasible(f"{ad!r} is pinned past the maximum depth, {max_depth}; move it up", "pinned")
        if pinned[position - 1] != OPEN:
            raise infeasible(f"two ads are pinned to position {position}; move one", "pinned")
        if (row := scene.ids.index(ad)) not in free:
            cause = "its domain is blocked, or its advertiser has another pinned ad"
            raise infeasible(f"{ad!r} cannot be shown: {cause}; unpin it", "pinned")
        pinned[position - 1], free = row, free[groups[free] != groups[row]]

    min_depth = max([asked_depth, *pins.values()])
    available = len(pins) + (len(set(groups[free].tolist())) if request.one_per_advertiser else len(free))
    if available < min_depth:
        raise infeasible(
            f"the list needs {min_depth} ads and only {available} can be shown together; add candidates",
            "min_depth" if min_depth == asked_depth else "pinned",
        )
    scaled = click_values / (click_values.max() or 1)
    return Rules(scaled, groups, pinned, free, min_depth, min(max_depth, available), min_click_rate)


def _advertisers(records: np.ndarray) -> np.ndarray:
    """Groups the ads that are linked by an account or a domain. An ad with neither stands alone."""
    leaders = list(range(len(records)))

    def leader(ad: int) -> int:
        while leaders[ad] != ad:
            leaders[ad] = ad = leaders[leaders[ad]]
        return ad

    for field in (Field.DOMAIN, Field.ACCOUNT):
        first: dict[int, int] = {}
        for ad, label in enumerate(records["labels"][:, field - Field.AD].tolist()):
            if label and (other := first.setdefault(label, ad)) != ad:
                leaders[leader(ad)] = leader(other)
    return np.array([leader(ad) for ad in range(len(leaders))])


def _blocked(scene: Scene, domains: list[str]) -> np.ndarray:
    barred = {_bare(host_of(domain)) for domain in domains} - {""}
    labels = scene.records["labels"][:, Field.DOMAIN - Field.AD].tolist()
    one_ad_of = dict(zip(labels, scene.ids, strict=True))  # A record has only its domain's hash.
    ads = scene.ranker.encoder.ads(list(one_ad_of.values()), scene.request.ads)
    blocked = {label for label, ad in zip(one_ad_of, ads, strict=True) if barred & _parents(ad.domain or "")}
    return np.array([label in blocked for label in labels])


def _parents(host: str) -> set[str]:
    """The domain and those that it is under."""
    parts = _bare(host).split(".")[-_MAX_LABELS:]
    return {".".join(parts[n:]) for n in range(len(parts))}


def _bare(host: str) -> str:
    """Without a port, a query, a wildcard or outer dots."""
    return _AFTER_HOST.split(host, 1)[0].strip("*. ")
