"""MODEL REQUESTS: prints the lists a second of LightGBM's predict alone, on every core."""

import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.speed.peers.trees import Trees, decode

if __name__ == "__main__":
    trees = Trees.load(sys.argv[1])
    rows = np.vstack([trees.features(decode(line)) for line in Path(sys.argv[2]).read_bytes().splitlines()])
    trees.booster.predict(rows[:1000])
    started = time.perf_counter()
    trees.booster.predict(rows)
    print(len(rows) / (time.perf_counter() - started))
