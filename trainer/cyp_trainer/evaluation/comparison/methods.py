"""The methods that are compared, by name, and how each is run."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

from cyp_model import Ranker
from cyp_model.ads import Ad
from cyp_model.format.model import Model
from cyp_model.lists import Lists, Scores
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.paper.fitting import PaperFit
from cyp_trainer.paper.inputs import Inputs
from cyp_trainer.paper.settings import Loss, PaperSettings, Parts, Penalty, Topics
from cyp_trainer.progress import Progress
from cyp_trainer.reading import Events
from cyp_trainer.rivals import RIVALS, Training, Unsupported
from cyp_trainer.settings import Settings
from cyp_trainer.train import train

DEFAULT = "Default"
MAX_THREADS = 4  # Each holds a fit in memory.
SIDES = {
    "none": PaperSettings(ctr_regularisation=False, topics=Topics.NONE),
    "CTR": PaperSettings(topics=Topics.NONE),
    "CTR, TCF": PaperSettings(topics=Topics.TCF),
    "CTR, TCL": PaperSettings(topics=Topics.TCL),
}


def variant(loss: Loss, side: str) -> str:
    return f"{loss} ({side})"


LB = variant(Loss.WARP, "LB")
LB_FM = variant(Loss.WARP, "LB + FM")
TABLE_3 = {variant(loss, side): replace(SIDES[side], loss=loss) for loss in Loss for side in SIDES}
OTHER_VARIANTS = {
    LB: replace(SIDES["none"], parts=Parts.LB),
    LB_FM: replace(SIDES["none"], parts=Parts.LB_FM),
    variant(Loss.WARP, "CTR, TCL regularised"): PaperSettings(topics=Topics.TCL_REGULARISED),
    variant(Loss.WARP, "CTR, L1"): replace(SIDES["CTR"], penalty=Penalty.L1),
}
VARIANTS = TABLE_3 | OTHER_VARIANTS


@dataclass(frozen=True)
class Outcome:
    """A method's scores for the test lists, and its manifest if it is one of our models."""

    scores: Scores
    manifest: Mapping[str, Any] = field(default_factory=dict)


def run_methods(
    log: ClickLog,
    lists: Lists,
    ads: Mapping[str, Ad],
    events: Events | Unsupported | None,
    settings: Settings,
    progress: Progress,
) -> dict[str, Outcome | Unsupported]:
    """Our own models are scored by the Ranker, as they would be when served."""
    inputs = Inputs(log, ads, PaperSettings.rank, settings.seed)

    def served(model: Model) -> Outcome:
        return Outcome(Ranker(model, warm_options=False).score(lists), model.manifest)

    def run(name: str) -> Outcome:
        if name == DEFAULT:
            return served(train(log, ads, settings))
        if name in RIVALS:
            own_events = events if name == "TCM" else None
            if isinstance(own_events, Unsupported):
                raise own_events
            training = Training(inputs.log, ads, settings.seed, own_events)
            return Outcome(RIVALS[name](training)(lists))
        if VARIANTS[name].topics != Topics.NONE and not inputs.has_text:
            raise Unsupported("topics need the ads' text; give it with --ads")
        chosen = replace(VARIANTS[name], seed=settings.seed, max_depth=settings.max_depth)
        return served(PaperFit(inputs, chosen).model())

    def attempt(name: str) -> Outcome | Unsupported:
        try:
            return run(name)
        except Unsupported as reason:
            return reason

    names = [DEFAULT, *RIVALS, *VARIANTS]
    results: dict[str, Outcome | Unsupported] = {}
    # The kernels release the GIL. Threads share the compiled code and the prepared inputs.
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS)) as pool:
        running = {name: pool.submit(attempt, name) for name in names}
        try:
            for name, future in running.items():
                progress(f"Fitting {name}", len(results) / len(names))
                results[name] = future.result()
        finally:
            pool.shutdown(cancel_futures=True)
    return results
