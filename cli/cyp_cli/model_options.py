"""The options that choose which model `cyp train` fits."""

from typing import Annotated, Any, Literal

import typer

from cyp_model.errors import CypError
from cyp_model.limits import MAX_DEPTH
from cyp_trainer.paper import settings as paper
from cyp_trainer.settings import DEFAULT_FEATURES, Feature, Settings

Preset = Annotated[
    Literal["default", "paper"] | None,
    typer.Option(help="The model to fit. Any option marked [paper] implies the paper's."),
]
MaxDepth = Annotated[
    int | None,
    typer.Option(min=1, max=MAX_DEPTH, help="The deepest list to score. Default: the log's, and at least 4."),
]
With = Annotated[
    list[Feature] | None,
    typer.Option("--with", metavar="FEATURE", help=f"Switch on one of: {', '.join(Feature)}."),
]
Without = Annotated[list[Feature] | None, typer.Option(metavar="FEATURE", help="Switch one off.")]
Loss = Annotated[paper.Loss | None, typer.Option(help="[paper] Default: warp.")]
Parts = Annotated[paper.Parts | None, typer.Option(help="[paper] Default: all three.")]
Penalty = Annotated[paper.Penalty | None, typer.Option(help="[paper] On the coefficients. Default: l2.")]
Topics = Annotated[paper.Topics | None, typer.Option(help="[paper] Default: tcl.")]
CtrRegularisation = Annotated[bool | None, typer.Option(help="[paper] Default: on.")]
Rank = Annotated[int | None, typer.Option(help="[paper] The number of factors and topics.")]
Epochs = Annotated[int | None, typer.Option(help="[paper] Passes over the log.")]


def model_settings(
    preset: str | None,
    seed: int,
    max_depth: int | None,
    on: list[Feature],
    off: list[Feature],
    **of_paper: Any,
) -> Settings | paper.PaperSettings:
    given = {name: value for name, value in of_paper.items() if value is not None}
    if preset != "paper" and not given:
        return Settings(seed, max_depth, DEFAULT_FEATURES.union(on).difference(off))
    if preset == "default" or on or off:
        raise CypError("the options mix the default model's with the paper's; see `cyp train --help`")
    return paper.PaperSettings(seed=seed, max_depth=max_depth, **given)
