"""What depth, prices and exploration add to the time of composing, in process, from a request's JSON.

    python -m benchmarks.compose_options

Each candidate has three numbers that change by request. The ads' text is not sent.
"""

import statistics
import time

import msgspec

from benchmarks.compose_workload import ShopWorkload
from cyp_model.requests.decoding import json_decoder
from cyp_model.requests.messages import ComposeRequest

ROUNDS = 5
SIZES = [(12, 4), (50, 4), (200, 4), (200, 20), (1000, 32)]  # candidates and slots
NUMBERS = ("price", "retrieval_score", "pctr")
OPTIONS = {
    "Revenue": {},
    "`second_price`": {"auction": {"reserve": 0.1}},
    "`vcg`": {"auction": {"rule": "vcg", "reserve": 0.1}},
    "Prices and `log`": {"auction": {"reserve": 0.1}, "log": True},
    "`explore`": {"explore": True, "request_id": 1},
    "`one_per_advertiser`": {"one_per_advertiser": True},
    "`min_click_rate`": {"min_click_rate": 0.005},
}


def with_numbers_only(request):
    ads = request["ads"]
    numbers = {ad: {"features": {name: ads[ad]["features"][name] for name in NUMBERS}} for ad in ads}
    return request | {"ads": numbers}


def milliseconds(ranker, bodies):
    decode = json_decoder(ComposeRequest)
    began = time.process_time()
    for body in bodies:
        ranker.answer(decode(body))
    return 1e3 * (time.process_time() - began) / len(bodies)


def main():
    workload = ShopWorkload()
    print(f"CPU ms a request, median of {ROUNDS} rounds\n")
    print(f"| Candidates | Slots | {' | '.join(OPTIONS)} |\n" + "|---" * (2 + len(OPTIONS)) + "|")
    for pool_size, depth in SIZES:
        requests = list(map(with_numbers_only, workload.requests(400 // depth, pool_size, depth)))
        cases = [[msgspec.json.encode(one | options) for one in requests] for options in OPTIONS.values()]
        rounds = [[milliseconds(workload.ranker, bodies) for bodies in cases] for _ in range(ROUNDS)]
        medians = [f"{statistics.median(times):.2f}" for times in zip(*rounds, strict=True)]
        print(f"| {len(requests[0]['candidates']):,} | {depth} | {' | '.join(medians)} |")


if __name__ == "__main__":
    main()
