"""Turns a request's constraints into what composing reads, and refuses those that contradict each other."""

from typing import Any, NamedTuple

import numpy as np

from cyp_model.errors import RequestError
from cyp_model.jit import kernel, leaf
from cyp_model.kernels.index import number_keys
from cyp_model.limits import MAX_DEPTH, MAX_DISTINCT_ADS
from cyp_model.requests.encoded import EncodedRequest
from cyp_model.requests.messages import ComposeRequest
from cyp_model.schema.domains import host_of

OPEN = -1
# Requests share these, and never write to them. A call of NumPy costs as much as scoring a few ads.
_NO_PINS = np.full(MAX_DEPTH, OPEN)
_EVERY_AD = np.arange(MAX_DISTINCT_ADS)
_MAX_LABELS = 16  # of a blocked domain


class Rules(NamedTuple):
    """Ads are named by their row in the request."""

    click_values: np.ndarray  # scaled to at most 1
    groups: np.ndarray  # A list has at most one ad of a group. Each group is named by one of its ads.
    pinned: np.ndarray  # the ad at each position, or OPEN
    free: np.ndarray  # the ads that may take an open position
    min_depth: int
    max_depth: int  # There are enough groups to fill it.
    min_click_rate: float


def infeasible(message: str, field: str) -> RequestError:
    return RequestError("infeasible", message, field)


def rules_of(
    encoded: EncodedRequest, request: ComposeRequest, click_values: np.ndarray, eligible: np.ndarray | None
) -> Rules:
    """`click_values` and `eligible` are (ads,). An ad is not eligible if it bids under its reserve."""
    max_depth = encoded.depth_limit(request.max_depth)
    asked_depth = request.min_depth or 0
    min_click_rate = request.min_click_rate or 0.0
    if asked_depth > max_depth:
        raise infeasible(f"min_depth is past the maximum depth, {max_depth}; lower it", "min_depth")
    if min_click_rate:
        encoded.need_click_rates("min_click_rate")
    free = _EVERY_AD[: len(click_values)]
    groups = _advertisers(encoded.ads.records) if request.one_per_advertiser else free
    if request.blocked_domains:
        free = free[~_blocked(encoded, request.blocked_domains)]
    if eligible is not None:
        free = free[eligible[free]]
    if request.min_relevance:
        free = free[encoded.relevant()[free]]

    pins = request.pinned or {}
    pinned = _NO_PINS[:max_depth].copy() if pins else _NO_PINS[:max_depth]
    for ad, position in pins.items():
        if ad not in encoded.ids:
            raise infeasible(f"the pinned ad {ad!r} is not a candidate; add it", "pinned")
        if position > max_depth:
            raise infeasible(f"{ad!r} is pinned past the maximum depth, {max_depth}; move it up", "pinned")
        if pinned[position - 1] != OPEN:
            raise infeasible(f"two ads are pinned to position {position}; move one", "pinned")
        row = encoded.ids.index(ad)
        if eligible is not None and not eligible[row]:
            raise infeasible(
                f"the pinned ad {ad!r} bids under its reserve; lower that, or unpin it", "pinned"
            )
        if not encoded.relevant()[row]:
            raise infeasible(
                f"the pinned ad {ad!r} is under min_relevance; lower that, or unpin it", "pinned"
            )
        if row not in free:
            cause = "its domain is blocked, or its advertiser has another pinned ad"
            raise infeasible(f"{ad!r} cannot be shown: {cause}; unpin it", "pinned")
        pinned[position - 1] = row
        free = free[groups[free] != groups[row]]

    min_depth = max([asked_depth, *pins.values()])
    available = len(pins) + (len(set(groups[free].tolist())) if request.one_per_advertiser else len(free))
    if available < min_depth:
        remedy = (
            "add candidates" if eligible is None or eligible.all() else "add candidates, or lower a reserve"
        )
        if not encoded.relevant().all():
            remedy += ", or lower min_relevance"
        raise infeasible(
            f"the list needs {min_depth} ads and only {available} can be shown together; {remedy}",
            "min_depth" if min_depth == asked_depth else "pinned",
        )
    depth = min(max_depth, available)
    return Rules(scaled(click_values), groups, pinned, free, min_depth, depth, min_click_rate)


@kernel
def scaled(click_values: np.ndarray) -> np.ndarray:
    return click_values / (click_values.max() or 1.0)


def without(rules: Rules, ad: int) -> Rules | None:
    """The rules if the ad were no candidate, or None if a pin or the minimum depth needs it."""
    free = rules.free[rules.free != ad]
    available = int((rules.pinned != OPEN).sum()) + len(set(rules.groups[free].tolist()))
    if ad in rules.pinned or available < rules.min_depth:
        return None
    return rules._replace(free=free, max_depth=min(rules.max_depth, available))


@kernel
def _advertisers(records: Any) -> np.ndarray:
    """Groups the ads that are linked by an account or a registrable domain. One with neither stands alone."""
    leaders = np.arange(len(records))
    _link(leaders, records.site.copy())
    _link(leaders, records.account.copy())
    for ad in range(len(leaders)):
        leaders[ad] = _leader(leaders, ad)
    return leaders


@kernel
def _link(leaders: np.ndarray, keys: np.ndarray) -> None:
    """Joins the groups of the ads that have the same key, unless it is 0."""
    numbers, distinct = number_keys(keys)
    last_ads = np.full(len(distinct), OPEN)
    for ad, number in enumerate(numbers):
        if keys[ad] != 0 and last_ads[number] != OPEN:
            leaders[_leader(leaders, ad)] = _leader(leaders, last_ads[number])
        last_ads[number] = ad


@leaf
def _leader(leaders: np.ndarray, ad: int) -> int:
    while leaders[ad] != ad:
        leaders[ad] = leaders[leaders[ad]]
        ad = leaders[ad]
    return ad


def _blocked(encoded: EncodedRequest, domains: list[str]) -> np.ndarray:
    """For each ad, whether its host is one of the domains, or is under one."""
    barred = set(map(host_of, domains)) - {""}
    hosts = encoded.snapshot.encoder.hosts(encoded.ids, encoded.ads.records, encoded.request.ads)
    blocked = {host for host in set(hosts) if barred & _parents(host)}
    return np.array([host in blocked for host in hosts])


def _parents(host: str) -> set[str]:
    """The host and the domains that it is under."""
    labels = host_of(host).split(".")[-_MAX_LABELS:]
    return {".".join(labels[n:]) for n in range(len(labels))}
