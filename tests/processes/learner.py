"""`with learner(store, archive) as process:` runs a real `cyp learn`."""

import subprocess
from contextlib import contextmanager

from tests.processes.basics import CYP


@contextmanager
def learner(store, archive):
    process = subprocess.Popen([*CYP, "learn", "--store", store, "--archive", archive, "--wait", "0"])
    try:
        yield process
    finally:
        process.kill()
        process.wait()
