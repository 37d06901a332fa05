"""What a model is: text, features, scoring kernels, search, file format and stores."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cyp_model.ranker import Ranker

__all__ = ["Ranker"]


def __getattr__(name: str) -> Any:
    # Importing Numba takes longer than most commands that do not score.
    if name == "Ranker":
        from cyp_model.ranker import Ranker

        return Ranker
    raise AttributeError(name)
