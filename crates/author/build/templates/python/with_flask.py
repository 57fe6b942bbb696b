"""For a handler that imports Flask: gives it a request context, and takes Flask's own responses."""

from __future__ import annotations

from collections.abc import Callable
from io import BytesIO
from typing import TYPE_CHECKING, Any

from flask import Flask
from werkzeug.exceptions import HTTPException
from werkzeug.wrappers import Response

if TYPE_CHECKING:
    from index import Event, Reply


def to_environ(event: Event) -> dict[str, Any]:
    environ: dict[str, Any] = {f"HTTP_{name.upper().replace('-', '_')}": value for name, value in event.headers}
    environ.pop("HTTP_TRANSFER_ENCODING", None)
    return environ | {
        "REQUEST_METHOD": event.method,
        "PATH_INFO": event.path.encode().decode("latin-1"),
        "QUERY_STRING": event.query_string,
        "CONTENT_TYPE": event.headers.get("content-type", ""),
        "CONTENT_LENGTH": str(len(event.body)),
        "SERVER_NAME": "localhost",
        "SERVER_PORT": "8080",
        "wsgi.url_scheme": "http",
        "wsgi.input": BytesIO(event.body),
    }


def within_flask(handle: Callable[[Event], Any], to_reply: Callable[[Any], Reply]) -> Callable[[Event], Reply]:
    app = Flask(__name__)

    def respond(event: Event) -> Reply:
        environ = to_environ(event)
        with app.request_context(environ):
            try:
                result = handle(event)
            except HTTPException as refusal:
                result = refusal.get_response()
            if not isinstance(result[0] if type(result) is tuple else result, Response):
                return to_reply(result)
            response = app.make_response(result)
            body = response.get_data() if response.is_sequence else response.get_app_iter(environ)
            return response.status_code, list(response.headers), body

    return respond
