"""How often the gate refuses sound logs, and how often it stops broken ones.

    python -m benchmarks.gate [--markets 20] [--requests 3000] [--fit]
    python -m benchmarks.gate --logs LOG...
    python -m benchmarks.gate --columns

The first form simulates. Without --fit it runs only the checks that need no new model, which is much faster.
The second cuts each log into windows, and trains on each with the one before it active.
The third simulates features that are honest, and ones that give away the click.
"""

import argparse
import sys
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from cyp_model import Ranker
from cyp_model.lists import NO_TIME, PERIOD_SECONDS
from cyp_trainer.checks.leaks import find_leaks
from cyp_trainer.checks.mending import mend
from cyp_trainer.checks.outages import find_outages
from cyp_trainer.evaluation import Table
from cyp_trainer.gate import Gate
from cyp_trainer.reading import read_log
from cyp_trainer.train import train
from tests.trainer.checks import columns, traffic

SHAPES = {
    "single": {},
    "totals": {"totals": True},
    "untimed": {"timed": False},
    "gaps": {"gaps": True},
    "lone": {"gaps": True, "lone": True},
}


def outcome(log, active, fit):
    gate = Gate(active, enforced=False)
    mended = mend(log)
    if fit:
        train(log, {}, gate=gate)
    else:
        gate.check_log(mended.log, mended.ongoing)
        gate.check_trial(mended.log, {}, None)
    return "refused" if gate.objections else "left out" if mended.changes["outages"] else "passed"


def simulated(markets, requests, shapes, fit):
    cases = traffic.REAL_CHANGES | traffic.ODD_NIGHTS | traffic.OUTAGES | traffic.BROKEN
    counts = defaultdict(Counter)
    for market in range(markets):
        for shape in shapes:
            form = SHAPES[shape]
            active = Ranker(train(traffic.week(0, requests, market).log(**form), {}), warm_options=False)
            for seed, (name, change) in enumerate(cases.items()):
                log = change(traffic.week(1, requests, market, seed)).log(**form)
                counts[name, shape][outcome(log, active, fit)] += 1
                if shape == "single":
                    counts[name, "first log"][outcome(log, None, fit=False)] += 1
                if shape == "single" and fit:
                    forced = Ranker(train(log, {}), warm_options=False)
                    sound = traffic.week(2, requests, market, seed).log()
                    counts[name, "the next sound log"][outcome(sound, forced, fit)] += 1
    headings = list(dict.fromkeys(heading for _, heading in counts))
    cell = "{0[refused]} / {0[left out]}".format
    rows = [[name, *(cell(counts[name, shape]) for shape in headings)] for name in cases]
    return Table(f"Refused / published with hours left out, of {markets}", ["Case", *headings], rows)


def uneven_sums(markets):
    rows = []
    for size in (3, 12, 100):
        for steady in (True, False):
            found = [
                sum(
                    bool(find_outages(traffic.uneven_sums(seed, size, steady, day)))
                    for seed in range(markets)
                )
                for day in (None, 5)
            ]
            rows.append([f"{size} a day, of {'the same' if steady else 'changing'} ads", *map(str, found)])
    return Table(
        f"Very uneven sums with an outage found, of {markets}", ["Rows", "Sound", "A dead day"], rows
    )


def leaks(markets, requests):
    rows = []
    for name, add_column in (columns.HONEST | columns.LEAKS | columns.LEAKS_OF_SINGLE_REQUESTS).items():
        row = [name, "honest" if name in columns.HONEST else "leak"]
        for summed in (False, True):
            if summed and name in columns.LEAKS_OF_SINGLE_REQUESTS:
                row.append("")
                continue
            draws = (columns.draw(requests, summed, seed) for seed in range(markets))
            row.append(str(sum(bool(find_leaks(*add_column(draw))) for draw in draws)))
        rows.append(row)
    return Table(f"Refused, of {markets}", ["Column", "Is", "Single requests", "Sums"], rows)


def windows(log, steps, share):
    """Each holds that share of the lists, in order of time or else at random."""
    order = np.lexsort((np.random.default_rng(0).random(len(log)), log.lists.time))
    for start in np.linspace(0, 1 - share, steps + 1):
        part = log.take(np.sort(order[int(start * len(log)) : int((start + share) * len(log))]))
        end = int(part.lists.time.max())
        yield replace(part, source={"latest_log_time": None if end == NO_TIME else end + PERIOD_SECONDS - 1})


def shuffled(log):
    """Each slot takes the click rate of another."""
    rng = np.random.default_rng(0)
    shown = log.impressions[log.lists.list_of_slot].astype(int)
    if not log.has_slot_clicks:
        return replace(log, clicks=rng.poisson(rng.permutation(log.click_yield) * log.impressions) * 1.0)
    clicks = rng.binomial(shown, rng.permutation(log.slot_clicks / shown).clip(max=1)) * 1.0
    return replace(log, clicks=np.bincount(log.lists.list_of_slot, clicks), slot_clicks=clicks)


def given(paths, steps, share):
    rows = []
    for path in paths:
        active = None
        refused = 0
        stopped = 0
        left_out = []
        for log in windows(read_log(path), steps, share):
            gate = Gate(active, enforced=False)
            model = train(log, {}, gate=gate)
            refused += bool(gate.objections)
            print(*gate.objections, *model.manifest["mended"]["outages"], sep="\n", file=sys.stderr)
            left_out.append(model.manifest["mended"]["left_out_impressions"] / log.impressions.sum())
            stopped += bool(active) and outcome(shuffled(log), active, fit=True) == "refused"
            active = Ranker(model, warm_options=False)
        rows.append([path, f"{refused} of {steps + 1}", f"{np.mean(left_out):.1%}", f"{stopped} of {steps}"])
    return Table("Given logs", ["Log", "Sound, refused", "Left out", "Shuffled, refused"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--markets", type=int, default=20)
    parser.add_argument("--requests", type=int, default=3000, help="a day, or in all with --columns")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--columns", action="store_true")
    parser.add_argument("--logs", nargs="+")
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--share", type=float, default=0.6, help="of the lists, in a window")
    args = parser.parse_args()
    if args.logs:
        print(given(args.logs, args.steps, args.share))
    elif args.columns:
        print(leaks(args.markets, args.requests))
    else:
        print(simulated(args.markets, args.requests, args.shapes, args.fit))
        print(uneven_sums(args.markets))
