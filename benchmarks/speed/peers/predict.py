"""FOLDER REQUESTS COUNT: prints the CPU seconds that the compiled trees take to predict COUNT candidates."""

import math
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.speed.peers.trees import Trees, decode

if __name__ == "__main__":
    trees = Trees.load(Path(sys.argv[1]))
    requests = map(decode, Path(sys.argv[2]).read_bytes().splitlines())
    rows = np.vstack([trees.candidate_rows(request, request.candidates) for request in requests])
    count = int(sys.argv[3])
    passes = math.ceil(count / len(rows))
    started = time.process_time()
    for _ in range(passes):
        trees.models["candidates"].predict(rows, n_jobs=1)
    print((time.process_time() - started) * count / (passes * len(rows)))
