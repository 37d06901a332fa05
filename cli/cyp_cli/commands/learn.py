"""`cyp learn`."""

import logging
import signal
from pathlib import Path
from threading import Event, Thread
from typing import Annotated

import typer

from cyp_cli.options import DEFAULT_NAME, DEFAULT_STORE, Name, Store
from cyp_model.errors import CypError

app = typer.Typer()

Archive = Annotated[
    Path | None,
    typer.Option(envvar="CYP_ARCHIVE", help="For the joined impressions.  [default: ./cyp-archive/NAME]"),
]
Wait = Annotated[
    float,
    typer.Option(
        envvar="CYP_WAIT_SECONDS", min=0, max=3600, help="Seconds that an impression waits for clicks."
    ),
]
Retention = Annotated[
    float, typer.Option(envvar="CYP_RETENTION_DAYS", min=1, help="How long the archive keeps an impression.")
]
MaxWeights = Annotated[
    int, typer.Option(envvar="CYP_MAX_WEIGHTS", min=1000, help="The most weights in the overlay.")
]
UserFeature = Annotated[
    str,
    typer.Option(envvar="CYP_USER_FEATURE", help="The feature that names a user, whose clicks are capped."),
]
RequireKey = Annotated[bool, typer.Option("--require-key", help="Refuse to start unless CYP_API_KEY is set.")]


@app.command()
def learn(
    store: Store = DEFAULT_STORE,
    name: Name = DEFAULT_NAME,
    archive: Archive = None,
    wait: Wait = 60,
    retention_days: Retention = 30,
    max_weights: MaxWeights = 500_000,
    user_feature: UserFeature = "user_id",
    require_key: RequireKey = False,
) -> None:
    """Learn from what is sent to /v1/feedback, and archive it, until stopped.

    The service applies what is learned within seconds. See docs/live.md.
    """
    from cyp_model.stores import open_store
    from cyp_service.settings import read_settings
    from cyp_trainer.live import learner
    from cyp_trainer.live.overlay_fit import FitSettings

    service = read_settings()
    if require_key and not service.api_key:
        raise CypError(
            "CYP_API_KEY is not set, so anyone could teach the model; set it here and in the service"
        )
    settings = learner.LearnSettings(
        archive=archive or Path("cyp-archive", name),
        wait_seconds=wait,
        retention_days=retention_days,
        stream_bytes=service.max_feedback_bytes,
        fit=FitSettings(max_weights, user_feature),
    )
    stop = Event()
    for kind in (signal.SIGINT, signal.SIGTERM):
        # The handler may interrupt this thread while it holds the event's lock.
        signal.signal(kind, lambda *_: Thread(target=stop.set).start())
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("cyp").setLevel(service.log_level.upper())
    learner.learn(open_store(store, name), settings, stop)
