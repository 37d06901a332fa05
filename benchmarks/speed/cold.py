"""Requests whose ads are all cold, with text never sent before, against the same requests warm."""

import itertools
import sys
from collections.abc import Iterator
from functools import partial

import msgspec

from benchmarks.speed.bench import Bench, say
from benchmarks.speed.load import Target, saturate
from benchmarks.speed.processes import pinned_service
from benchmarks.speed.results import Comparison, Part
from benchmarks.speed.traffic import CANDIDATES
from benchmarks.speed.workload import Workload
from cyp_model.scoring.encoder import CACHE_ENTRIES

_MARK = "@" * 12  # bodies.lua puts a new number in its place.
_NUMBERS_A_RUN = 10**8


def _marked(workload: Workload, count: int, lists: int) -> Iterator[bytes]:
    for request in workload.traffic.requests(count, lists, cold_share=1):
        for ad_id, ad in request["ads"].items():
            request["ads"][ad_id] = msgspec.structs.replace(ad, title=f"{ad.title} {_MARK}")
        yield msgspec.json.encode(request)


def measure(bench: Bench) -> Part:
    workload, comparisons = Workload(bench), []
    count, seconds, numbers = bench.size.bodies, bench.size.seconds, itertools.count(0, _NUMBERS_A_RUN)
    with pinned_service(workload.store) as service:
        target = Target(service.port, service.worker_pids[0])

        def microseconds(bodies, cold_share: int, *first_number: int) -> float:
            counters = ("cyp_cold_ads_total", "cyp_ads_scored_total")
            before = [service.metric(name) for name in counters]
            rate = saturate(target, bodies, seconds, *first_number).rate
            cold, scored = (service.metric(name) - old for name, old in zip(counters, before, strict=True))
            if cold != cold_share * scored:
                sys.exit(f"{cold:.0f} of the {scored:.0f} ads in {bodies.name} were cold")
            return 1e6 / rate

        for lists in (10, 100):
            fitting = min(count, CACHE_ENTRIES // CANDIDATES[lists] // 2)  # or "sent again" would not be warm
            texts = workload.lines(
                f"cold-{lists}-{fitting}.jsonl", partial(_marked, workload, fitting, lists)
            )
            known = workload.lines(
                f"warm-{lists}.jsonl", lambda n=lists: workload.traffic.bodies(count, n, 0)
            )
            new, cached, trained = [], [], []
            for _ in range(bench.size.rounds):
                new.append(microseconds(texts, 1, next(numbers)))
                saturate(target, texts, 1)  # Refills the cache.
                cached.append(microseconds(texts, 1))
                trained.append(microseconds(known, 0))
                say(
                    f"{lists} lists: {new[-1]:.0f} µs, {cached[-1]:.0f} sent again, {trained[-1]:.0f} trained"
                )
            work = f"All ads cold and new, {lists} lists"
            comparisons += [
                Comparison(work, "the same, sent again", "µs", 1 / 3, new, cached),
                Comparison(work, "trained ads, with no text", "µs", 1 / 3, new, trained),
            ]
    return Part(comparisons)
