"""`cyp serve`."""

from typing import Annotated

import typer

from cyp_cli.options import DEFAULT_NAME, DEFAULT_STORE, Name, Store, Version

app = typer.Typer()


@app.command()
def serve(
    host: Annotated[str | None, typer.Option(help="The address to listen on.  [default: 127.0.0.1]")] = None,
    port: Annotated[int | None, typer.Option(help="The port to listen on.  [default: 8000]")] = None,
    workers: Annotated[int | None, typer.Option(help="Processes, one a core.  [default: 1]")] = None,
    store: Store = DEFAULT_STORE,
    name: Name = DEFAULT_NAME,
    version: Version = None,
) -> None:
    """Rank ad lists over HTTP, following the store's active model.

    Other settings are CYP_* environment variables: see docs/operations.md.
    """
    from cyp_model.startup import leave_out_scipy

    leave_out_scipy()  # Before Numba is imported.

    from cyp_service import server
    from cyp_service.settings import read_settings

    settings = read_settings(
        host=host, port=port, workers=workers, store=store, model_name=name, model_version=version
    )
    server.serve(settings)
