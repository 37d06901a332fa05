"""What a whole command costs."""

import os
import subprocess
import sys
import time

# A process's peak memory starts at that of its parent, so a small one starts it.
LAUNCH = """
import os, subprocess, sys
output = subprocess.DEVNULL if sys.argv[1] == "True" else sys.stderr
_, status, usage = os.wait4(subprocess.Popen(sys.argv[2:], stdout=output).pid, 0)
print(status, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


def timed(command, folder=None, quiet=False, **environment):
    """Its seconds, its CPU seconds and its peak memory in GB. Unless `quiet`, its output goes to stderr."""
    os.sync()  # The inputs that were just written would otherwise go to disk during the run.
    start = time.monotonic()
    launcher = [sys.executable, "-c", LAUNCH, str(quiet), *map(str, command)]
    report = subprocess.check_output(launcher, cwd=folder, env=os.environ | environment)
    status, cpu_seconds, kilobytes = report.split()
    if int(status):
        sys.exit(f"This failed: {command}")
    return time.monotonic() - start, float(cpu_seconds), int(kilobytes) / 1e6
