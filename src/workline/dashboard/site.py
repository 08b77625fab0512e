"""The dashboard's routes, and what every request goes through."""

import logging
import re
from collections.abc import Callable, Mapping
from functools import partial
from importlib.resources import files
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

from anyio import CapacityLimiter, to_thread
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route, Router

from workline import metrics
from workline.app import App
from workline.dashboard import actions, pages
from workline.dashboard.errands import Errand, Errands
from workline.dashboard.guard import COOKIE, SESSION_SECONDS, Guard
from workline.dashboard.pages import View, Visit
from workline.dashboard.rendering import environment
from workline.errors import BackendError, UsageError, WorklineError
from workline.operations.lookout import Look, Lookout

log = logging.getLogger("workline")

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_PAGES = {
    "/": pages.overview,
    "/queues/{queue}": pages.queue,
    "/workers": pages.workers,
    "/failed": pages.failed,
    "/message": pages.message,
    "/delete": pages.confirm_delete,
    "/schedules": pages.schedules,
    "/groups": pages.groups,
}
_ACTIONS = {
    "/queues/{queue}/pause": actions.pause,
    "/queues/{queue}/resume": actions.resume,
    "/retry": actions.retry,
    "/delete": actions.delete,
}
_STATIC = {"style.css": "text/css", "live.js": "text/javascript", "icon.svg": "image/svg+xml"}
#: A path of our own, which no browser could take for another site.
_OUR_PATH = re.compile(r"/(?:\w[\w./-]*)?(?:\?[\w.=&%+~-]*)?", re.ASCII)
_LONGEST_FORM = 8192

_Given = Mapping[str, str]
_Answer = Callable[[Request, _Given], Response]


class Site:
    """Answers requests in threads of its own, so that an outage holds up nobody else's."""

    def __init__(self, app: App, guard: Guard, read_only: bool) -> None:
        self._app = app
        self._guard = guard
        self._read_only = read_only
        self._lookout = Lookout(app.driver)
        self._metrics = metrics.Metrics(self._lookout, app.namespace)
        self._errands = Errands(self._lookout.forget)
        self._templates = environment()
        self._threads = CapacityLimiter(16)
        route = self._route
        routes = [
            *(route("GET", path, partial(self._show, page)) for path, page in _PAGES.items()),
            *(route("POST", path, partial(self._act, act)) for path, act in _ACTIONS.items()),
            *(route("GET", f"/static/{name}", _static(name), public=True) for name in _STATIC),
            route("GET", "/metrics", self._show_metrics),
            route("POST", "/sign-in", self._sign_in, public=True),
            route("POST", "/sign-out", self._sign_out, public=True),
            route("GET", "/{unknown:path}", _not_found),
        ]
        self.router = Router(routes, redirect_slashes=False)

    def _route(self, method: str, path: str, answer: _Answer, public: bool = False) -> Route:
        async def endpoint(request: Request) -> Response:
            try:
                self._guard.check_route(request)
                if not public:
                    await self._guard.check_user(request)
                given = {**request.query_params, **await _form(request), **request.path_params}
            except HTTPException as refusal:
                response = self._refuse(request, refusal)
            else:
                work = partial(self._answer, answer, request, given)
                response = await to_thread.run_sync(work, limiter=self._threads)
            response.headers.update(_HEADERS)
            return response

        return Route(path, endpoint, methods=[method])

    def _answer(self, answer: _Answer, request: Request, given: _Given) -> Response:
        try:
            return answer(request, given)
        except HTTPException as error:
            status, text = error.status_code, error.detail
        except WorklineError as error:
            status, text = 400 if isinstance(error, UsageError) else 503, str(error)
        except Exception:  # An app that we are mounted in may show tracebacks, with their locals.
            log.exception("The dashboard failed to answer a request.")
            status, text = 500, "The dashboard's log has the cause."
        return self._render(request, ("problem", {"status": status, "text": text}), status=status)

    def _refuse(self, request: Request, refusal: HTTPException) -> Response:
        """Answer someone who may be a stranger, and so must learn nothing of the backend."""
        response: Response = PlainTextResponse(f"{refusal.detail}\n", refusal.status_code)
        if refusal.status_code == 401:
            if "text/html" in request.headers.get("accept", ""):
                response = self._ask_for_token(request, _here(request), wrong=False)
            response.headers["WWW-Authenticate"] = "Bearer"
        return response

    def _visit(self, given: _Given) -> tuple[Visit, Look]:
        look = self._lookout.look()
        if look.reading is None:
            raise BackendError(look.outage)
        return Visit(self._app, look.reading, given), look

    def _show(self, page: Callable[[Visit], View], request: Request, given: _Given) -> Response:
        if page is pages.confirm_delete:
            self._check_writable()
        visit, look = self._visit(given)
        return self._render(request, page(visit), look)

    def _act(
        self, action: Callable[[Visit, Errands], Errand | None], request: Request, given: _Given
    ) -> Response:
        self._check_writable()
        errand = action(self._visit(given)[0], self._errands)
        self._lookout.forget()
        return _go_back(request, given, errand)

    def _check_writable(self) -> None:
        if self._read_only:
            raise HTTPException(403, "This dashboard is read-only.")

    def _show_metrics(self, request: Request, given: _Given) -> Response:
        status, text = self._metrics.page()
        return Response(text, status, media_type=metrics.CONTENT_TYPE)

    def _sign_in(self, request: Request, given: _Given) -> Response:
        if not self._guard.is_token(given.get("token", "")):
            return self._ask_for_token(request, _back(given), wrong=True)
        response = _go_back(request, given)
        secure = request.headers.get("origin", "").startswith("https:")
        session, path = self._guard.session(), _root(request) or "/"
        response.set_cookie(
            COOKIE, session, SESSION_SECONDS, path=path, secure=secure, httponly=True
        )
        return response

    def _sign_out(self, request: Request, given: _Given) -> Response:
        response = _go_back(request, given)
        response.delete_cookie(COOKIE, path=_root(request) or "/")
        return response

    def _ask_for_token(self, request: Request, back: str, wrong: bool) -> Response:
        template = self._templates.get_template("sign_in.html")
        link = partial(_link, _root(request))
        return HTMLResponse(template.render(link=link, back=back, wrong=wrong), 401)

    def _render(
        self, request: Request, view: View, look: Look | None = None, status: int = 200
    ) -> Response:
        name, values = view
        common: dict[str, Any] = {
            "link": partial(_link, _root(request)),
            "path": _here(request).partition("?")[0],
            "here": _here(request),
            "back": _back(request.query_params),
            "asked": {key: value for key, value in request.query_params.items() if key != "errand"},
            "reloadable": request.method != "POST",
            "namespace": self._app.namespace,
            "location": self._app.driver.location,
            "now": self._app.driver.now(),
            "reading": look and look.reading,
            "shards": look.shards if look else {},
            "errand": self._errands.to_show(request.query_params.get("errand")),
            "writable": not self._read_only,
            "signed_in": self._guard.has_token,
        }
        template = self._templates.get_template(f"{name}.html")
        return HTMLResponse(template.render(common | values), status)


async def _form(request: Request) -> dict[str, str]:
    body = b""
    try:
        async for chunk in request.stream():
            if len(body := body + chunk) > _LONGEST_FORM:
                raise HTTPException(413, "That is more than any of the dashboard's forms sends.")
    except ClientDisconnect:
        raise HTTPException(400, "The form was cut short.") from None
    return dict(parse_qsl(body.decode(errors="replace")))


def _static(name: str) -> _Answer:
    content = files("workline.dashboard").joinpath("static", name).read_bytes()
    return lambda *_: Response(content, media_type=_STATIC[name])


def _not_found(request: Request, given: _Given) -> Response:
    raise HTTPException(404, "There is no such page.")


def _root(request: Request) -> str:
    """The path that the dashboard is mounted under."""
    return quote(request.scope.get("root_path", "").rstrip("/"))


def _link(root: str, path: str, query: Mapping[str, object] = {}, /, **more: object) -> str:
    given = {key: value for key, value in {**query, **more}.items() if value is not None}
    return root + path + (f"?{urlencode(given)}" if given else "")


def _here(request: Request) -> str:
    """The page that was asked for, within the dashboard."""
    if request.method == "POST":
        return "/"
    path = quote(request.scope["path"]).removeprefix(_root(request)) or "/"
    return _link("", path, request.query_params, errand=None, token=None)


def _back(given: _Given) -> str:
    """The page to return to, within the dashboard."""
    return given["back"] if _OUR_PATH.fullmatch(given.get("back", "")) else "/"


def _go_back(request: Request, given: _Given, errand: Errand | None = None) -> Response:
    path, _, query = _back(given).partition("?")
    place = _link(_root(request), path, dict(parse_qsl(query)), errand=errand and errand.id)
    return RedirectResponse(place, 303)
