"""The web application: one page, its questions, and who may ask them."""

from secrets import compare_digest

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from foldbook import Ledger, LedgerError
from foldbook.servers.web import page
from foldbook.servers.web.answers import ANSWERS, Question

_NAMES = ("127.0.0.1", "localhost")


def application(ledger: Ledger, token: str, port: int) -> Starlette:
    """It has one route, which takes GET alone, so that nothing gets past the guard."""
    hosts = {f"{name}:{port}" for name in _NAMES} | set(_NAMES if port == 80 else ())
    headers = {
        "Content-Security-Policy": f"{page.policy(is_served=True)}; frame-ancestors 'none'",
        "Referrer-Policy": "no-referrer",
        "Cache-Control": "no-store",
        "X-Content-Type-Options": "nosniff",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Cross-Origin-Opener-Policy": "same-origin",
    }

    def respond(request: Request) -> Response:
        given, slash, name = request.path_params["path"].partition("/")
        if refusal := _refusal(request, hosts, given, token):
            return Response(refusal, 403, headers, "text/plain")
        if not slash:
            return Response(None, 307, headers | {"Location": f"/{token}/"})
        if not name:
            return Response(page.html(), 200, headers, "text/html")
        status, answer = _answer(name, Question(ledger, request.query_params))
        return Response(page.as_json(answer), status, headers, "application/json")

    return Starlette(routes=[Route("/{path:path}", respond)])


def _refusal(request: Request, hosts: set[str], given: str, token: str) -> str | None:
    # Another site can point its own name at this machine, or have a browser send it a request.
    host = request.headers.get("host", "").lower()
    if host not in hosts:
        return "Foldbook answers only at 127.0.0.1 or localhost, on its own port."
    if request.headers.get("origin") not in (None, f"http://{host}"):
        return "Foldbook does not answer other sites."
    if not compare_digest(given.encode(errors="replace"), token.encode()):
        return "Open the whole address that `foldbook serve` printed. It is new on every start."
    return None


def _answer(name: str, question: Question) -> tuple[int, object]:
    if name not in ANSWERS:
        return 404, {"error": "there is no such page."}
    try:
        return 200, ANSWERS[name](question)
    except LedgerError as error:
        return 400, {"error": str(error)}
    except Exception as error:  # the page says so, and the terminal gets no traceback
        return 500, {"error": f"unexpected {type(error).__name__}: {error}"}
