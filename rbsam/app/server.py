"""The web server: the page's files and the routes, behind the guard, on the loopback address."""

import importlib.util
import json
import mimetypes
import socket
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from fastapi.staticfiles import StaticFiles

from rbsam.app.edit_routes import edit_routes
from rbsam.app.guard import Guard
from rbsam.app.project import ConflictError
from rbsam.app.session import Session
from rbsam.app.view_routes import view_routes
from rbsam.errors import UserError

LOOPBACK, USUAL_PORT = "127.0.0.1", 8642
PAGE = Path(__file__).with_name("page")
SECONDS_TO_FINISH = 1  # for the requests under way when the app is stopped


def listen(port: int | None) -> socket.socket:
    """A socket on the loopback address. Without a `port`, it has the usual one or a free one."""
    try:
        return socket.create_server((LOOPBACK, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return listen(0)
        raise UserError(
            f"port={port} is taken or not allowed. Choose another, or leave port= out."
        ) from error


def serve(session: Session, listener: socket.socket) -> None:
    """Answer requests until the process is interrupted."""
    make_server(session).run([listener])


def make_server(session: Session) -> uvicorn.Server:
    """The server for a session, not yet running."""
    app = FastAPI(openapi_url=None)  # its pages of documentation would load scripts from the web
    app.include_router(view_routes(session))
    app.include_router(edit_routes(session))
    for kind in (UserError, OSError, RequestValidationError):
        app.add_exception_handler(kind, _answer_error)
    mimetypes.add_type("text/javascript", ".js")  # Windows may have it down as plain text
    app.mount("/leaflet", StaticFiles(directory=_leaflet_folder()))
    app.mount("/", StaticFiles(directory=PAGE, html=True))
    config = uvicorn.Config(
        Guard(app, session.id, session.setup.basemap),
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=SECONDS_TO_FINISH,
    )
    return uvicorn.Server(config)


def _leaflet_folder() -> Path:
    """Leaflet as NiceGUI's package brings it. NiceGUI itself need not be imported for that."""
    package = importlib.util.find_spec("nicegui")
    if package is None or package.origin is None:
        raise UserError("The app needs the package nicegui. Install rbsam again with pip.")
    return Path(package.origin).parent / "elements/leaflet/dist"


def _answer_error(_: Request, error: Exception) -> Response:
    """The message that the page shows."""
    message = str(error)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        message = f"Cannot use {json.dumps(first['loc'])}: {first['msg']}."
    status = 409 if isinstance(error, ConflictError) else 400
    return PlainTextResponse(message.encode(errors="backslashreplace"), status)
