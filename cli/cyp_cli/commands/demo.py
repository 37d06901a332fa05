"""`cyp demo`."""

import json
import os
import shlex
import subprocess
import sys
from typing import Annotated

import typer

from cyp_cli import options
from cyp_cli.training import progress_bar, summary_lines

app = typer.Typer()

NAME = "demo"
DEPTH = 4
WAIT_SECONDS = 2  # for an impression's clicks


@app.command()
def demo(
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    store: options.Store = options.DEFAULT_STORE,
) -> None:
    """Simulate a marketplace, train on it, publish the model as "demo", and serve it with a playground."""
    from cyp_model import Ranker
    from cyp_model.stores import open_store
    from cyp_service.server import serve
    from cyp_service.settings import read_settings
    from cyp_trainer.simulator import Marketplace
    from cyp_trainer.simulator.shoppers import SEGMENTS, STYLES
    from cyp_trainer.train import train

    settings = read_settings(
        store=store,
        model_name=NAME,
        port=port,
        playground=True,
        playground_feedback=True,
        playground_values={"segment": list(filter(None, SEGMENTS)), "interests": list(STYLES)},
    )
    models = open_store(store, NAME)
    script = f"import gc, {__name__} as demo; gc.disable(); demo.compile_scoring()"
    with progress_bar() as progress:
        progress("Training on a simulated marketplace (a first run also compiles the kernels)", 0)
        # Should it fail, this process compiles the same kernels, and says why.
        with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.DEVNULL):
            shop = Marketplace(queries=500, requests=20_000, max_depth=DEPTH)
            model = train(shop.train.log, shop.train_ads, progress=progress)
        models.activate(models.publish(model).version, check=Ranker)

    query = shop.queries[0]
    first, second = (shop.ad_ids[ad] for ad in shop.users.queries.pool[0, :2])
    request = {
        "query": query,
        "features": {"segment": "bargain", "interests": ["eco"]},
        "lists": [[first], [first, second], [second, "new"]],
        "ads": {
            first: {"features": {"price": 39.9, "discount": 0.3}},
            "new": {"title": query.title(), "body": "Free delivery", "features": {"rating": 4.6}},
        },
        "relevances": True,
    }
    url = f"http://127.0.0.1:{port}"
    body = shlex.quote(json.dumps(request))
    print(*summary_lines(model.manifest), sep="\n")
    print(f"\nOpen {url}/playground, or try:\n")
    print(f"curl {url}/v1/rank -H 'content-type: application/json' -d {body}\n")
    print(f"It learns from what you send to {url}/v1/feedback: see docs/live.md.\n", flush=True)
    # A process of its own, since the service forks its workers.
    learn = [sys.executable, "-m", "cyp_cli", "learn", "--name", NAME, "--wait", str(WAIT_SECONDS)]
    with subprocess.Popen(learn, env=os.environ | {"CYP_STORE": store}) as learner:
        try:
            serve(settings)
        finally:
            learner.terminate()


def compile_scoring() -> None:
    """Fills the cache with the service's kernels, on a second core, while training compiles its own."""
    from cyp_model import Ranker
    from cyp_model.features.records import new_records
    from cyp_model.format.model import Model
    from cyp_model.format.stored_ads import ad_arrays
    from cyp_trainer.builder import ModelBuilder

    # A model with no ads, since encoding them takes a kernel that training is compiling meanwhile.
    builder = ModelBuilder(DEPTH)
    draft = builder.draft()
    layout = builder.arrays().layout
    arrays = draft.arrays | ad_arrays(layout, new_records(layout, 1), [], [])
    manifest = draft.manifest | {"probes": [], "has_click_rates": True, "cell_shares": []}
    Ranker(Model(arrays, manifest), verify=False)
