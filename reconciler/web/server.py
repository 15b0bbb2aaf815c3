"""Serves the daemon over HTTP, on a thread of its own."""

from __future__ import annotations

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI, Response

from reconciler.daemon.control import Control
from reconciler.language.diagnostics import error


@contextmanager
def serve(control: Control, listen: tuple[str, int]) -> Iterator[int]:
    """Gives the port, which the system picks if `listen` names port 0."""
    host, port = listen
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server(listen, family=family)
    except OSError as problem:
        raise error(
            f"Cannot listen on {host}:{port}",
            f"{problem.strerror}. Choose another address with --listen.",
        ) from None
    server = uvicorn.Server(uvicorn.Config(_application(control), log_config=None, lifespan="off"))
    thread = threading.Thread(target=server.run, args=([listener],), name="web", daemon=True)
    thread.start()
    try:
        yield listener.getsockname()[1]
    finally:
        server.should_exit = True
        thread.join(5)


def _application(control: Control) -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.get("/metrics")
    def metrics() -> Response:
        return Response(control.metrics(), media_type="text/plain; version=0.0.4")

    @app.get("/healthz")
    def health() -> Response:
        return Response(status_code=200 if control.healthy() else 503)

    @app.get("/readyz")
    def readiness() -> Response:
        return Response(status_code=200 if control.ready() else 503)

    return app
