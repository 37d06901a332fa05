"""How a long job tells of its progress."""

from collections.abc import Callable

Progress = Callable[[str, float], None]  # the stage, and the share of the job that is done


def quiet(stage: str, done: float) -> None:
    pass
