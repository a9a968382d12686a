"""Keeps other web pages out, since wreck sites are confidential."""

import re
from urllib.parse import urlsplit

from fastapi.responses import PlainTextResponse
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port, so that a tunnel works. A page that points its own name here sends that name instead.
OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
SESSION_HEADER = "x-rbsam-session"
MOST_BYTES = 8_000_000  # of a request
HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Guard:
    """Answers only the app's own page, and lets that page reach nothing else.

    Args:
        app: What is guarded.
        session: The id that every change must carry. A tab from an earlier run has another.
        basemap: The address of the tiles that the page may also load, if any.
    """

    def __init__(self, app: ASGIApp, session: str, basemap: str | None) -> None:
        self.app, self.session = app, session
        tiles = "{0.scheme}://{0.netloc}".format(urlsplit(basemap)) if basemap else ""
        policy = (
            f"default-src 'self'; img-src 'self' data: {tiles}; base-uri 'none'; "
            "form-action 'none'; frame-ancestors 'none'"
        )
        self.headers = HEADERS | {"Content-Security-Policy": policy}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":  # the app has no websockets
            await send({"type": "websocket.close"})
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in self.headers.items():
                    headers.setdefault(name, value)
            await send(message)

        refusal = self._refusal(scope["method"], Headers(scope=scope))
        answer = PlainTextResponse(refusal, 403) if refusal else self.app
        await answer(scope, receive, send_with_headers)

    def _refusal(self, method: str, headers: Headers) -> str | None:
        host = headers.get("host", "")
        is_own_origin = headers.get("origin", f"http://{host}") == f"http://{host}"
        is_own_request = headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        if not (OWN_HOST.fullmatch(host) and is_own_origin and is_own_request):
            return "rbsam answers only its own page. Type its address into the browser."
        if method in ("GET", "HEAD"):
            return None
        if headers.get(SESSION_HEADER) != self.session:
            return "The app was started again. Reload this page."
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MOST_BYTES:
            return f"A request must state its length, which is at most {MOST_BYTES:,} bytes."
        return None
