"""`cyp` from its entry point on, without the seconds that it takes to start a process."""

import io
from contextlib import redirect_stderr, redirect_stdout
from subprocess import CompletedProcess
from unittest.mock import patch

import pytest

from cyp_cli.main import main


def run_cyp(*arguments, code=0):
    """Checks the exit code, and returns what was printed."""
    stdout = io.TextIOWrapper(io.BytesIO(), write_through=True)
    stderr = io.StringIO()
    argv = ["cyp", *map(str, arguments)]
    with (
        patch("sys.argv", argv),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    assert ended.value.code == code, stderr.getvalue()
    return CompletedProcess(argv, code, stdout.buffer.getvalue().decode(), stderr.getvalue())
