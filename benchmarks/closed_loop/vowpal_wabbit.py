"""The peer: Vowpal Wabbit, which learns each shown ad as it comes, and ranks by click rate times bid."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from math import log

import numpy as np

# Query by ad, segment by the numbers, and position by the page's kind.
MODEL = "--loss_function logistic --link logistic -b 22 -q qa -q sn -q pc"
GRID = [
    *(f"-l {rate}" for rate in (0.02, 0.04, 0.08, 0.16)),
    *(f"--adaptive --invariant -l {rate}" for rate in (0.02, 0.04, 0.08)),
    *(
        f"--ftrl --ftrl_alpha {alpha} --ftrl_beta {beta}"
        for alpha, beta in product((0.02, 0.04, 0.08), (0.5, 2, 5))
    ),
    "--coin",
]
TUNED = "--ftrl --ftrl_alpha 0.04 --ftrl_beta 2"  # by `--tune --seeds 101`


class VowpalWabbit:
    def __init__(self, python, ads, options=TUNED):
        arguments = f"{MODEL} {options} --quiet -d /dev/stdin -p /dev/stdout"
        command = [python, "-m", "vowpalwabbit", *arguments.split()]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self._texts = {
            ad_id: f"|a {ad_id} |w {_words(ad.title)} |h {ad.account} {ad.campaign} {ad.category.split()[-1]}"
            for ad_id, ad in ads.items()
        }

    def choose(self, requests):
        lines = []
        for request in requests:
            search = _search(request.query, request.features, request.device, request.placement)
            lines += [f"{search} |p 1 {self._ad(ad, request.ads[ad].features)}" for ad in request.candidates]
        rates = iter(self._run(lines))
        lists = []
        for request in requests:
            values = [next(rates) * request.bids[ad] for ad in request.candidates]
            lists.append(np.argsort(values)[::-1][: len(request.positions)])
        return lists, None

    def learn(self, impressions):
        """Returns each slot's click rate, as predicted before it was learned."""
        lines = []
        for row in impressions:
            search = _search(row["query"], row["features"], row["device"], row["placement"])
            slots = zip(row["ads"], row["ad_features"], row["positions"], row["clicks"], strict=True)
            for ad, features, position, clicks in slots:
                lines.append(f"{1 if clicks else -1} {search} |p {position} {self._ad(ad, features)}")
        return self._run(lines)

    def close(self):
        self._process.communicate()

    def _run(self, lines):
        def write():
            self._process.stdin.write("\n".join(lines) + "\n")
            self._process.stdin.flush()

        with ThreadPoolExecutor(1) as writer:  # Neither pipe may fill while the other waits.
            writer.submit(write)
            return [float(self._process.stdout.readline()) for _ in lines]

    def _ad(self, ad_id, values):
        """Numbers are on the scale that suits each, centred, and about as wide as each other."""
        pctr = values["prod_pctr"]
        return (
            f"{self._texts[ad_id]} |b {values['brand']} image={values['has_image']} "
            f"stock={int(values['stock']).bit_length()} "
            f"|n price:{log(values['price']) - 4:.3f} discount:{5 * values['discount']:.3f} "
            f"|m rating:{2 * (values['rating'] - 4.2):.3f} "
            f"reviews:{(log(1 + values['review_count']) - 4) / 2:.3f} "
            f"relevance:{5 * (values['relevance'] - 0.6):.3f} pctr:{2 * (log(pctr / (1 - pctr)) + 3):.3f}"
        )


def _search(query, features, device, placement):
    return (
        f"|q {query.replace(' ', '_')} |t {_words(query)} |u {features['user_id']} "
        f"|s all {features['user_segment']} |c {device} {placement}"
    )


def _words(text):
    words = text.lower().split()
    return " ".join(f"{word}:{len(words) ** -0.5:.2f}" for word in words)


def tune(python, ads, days):
    """Prints each setting's log loss above the truth's, on the last of these days of impressions."""
    truth = np.concatenate([row["truth"] for row in days[-1]])
    for options in GRID:
        peer = VowpalWabbit(python, ads, options)
        rates = np.clip([peer.learn(day) for day in days][-1], 1e-6, 1 - 1e-6)
        peer.close()
        excess = truth * np.log(truth / rates) + (1 - truth) * np.log((1 - truth) / (1 - rates))
        print(f"{excess.mean():.6f}  {options}", flush=True)
