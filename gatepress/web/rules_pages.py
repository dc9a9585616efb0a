"""The pages of rules, and what their forms do.

A rule's own page does not refresh itself, so its form keeps the version that was read.
"""

from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import quote

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from gatepress.errors import GatepressError
from gatepress.memory.rules import CATEGORIES, Rule
from gatepress.service.queries import Queries
from gatepress.service.rules import ChangedMeanwhile
from gatepress.web.auth import Auth
from gatepress.web.pages import Pages
from gatepress.web.requests import HttpError, form_of, place_of, refusal_of
from gatepress.web.rulebook import Rulebook, find
from gatepress.web.views.rules import RulesView, lines_of

Form = dict[str, str]
_FIELDS = ("text", "category", "forbid", "workflow", "expires")
_CHANGED = (
    "Someone has changed this rule since you read it, so nothing was done. "
    "Load the page again to read it. Anything that you typed is kept."
)
_CHANGED_BELOW = (
    "Someone has changed this rule since you read it, so nothing was saved. "
    "It now stands as below. Your words are in the form, and saving them replaces theirs."
)


class RulesPages:
    def __init__(self, queries: Queries, auth: Auth, pages: Pages, book: Rulebook) -> None:
        self._queries, self._auth, self._pages, self._book = queries, auth, pages, book
        forms = {
            "/add-rule": self.add,
            "/rules/{rule_id:path}/edit": self.edit,
            "/rules/{rule_id:path}/expire": self.expire,
            "/rules/{rule_id:path}/remove": self.remove,
            "/lessons/{lesson_id}/promote": self.promote,
        }
        self.routes = [
            Route("/rules", self.every),
            Route("/add-rule", self.editor),
            Route("/rules/{rule_id:path}", self.editor),
            *(Route(path, self._taking(does), methods=["POST"]) for path, does in forms.items()),
        ]

    def every(self, request: Request) -> Response:
        is_removed = "removed" in request.query_params
        return self._pages.page(request, "rules.html", book=self._view(), is_removed=is_removed)

    def editor(
        self, request: Request, typed: Form | None = None, refusal: tuple[int, str] = (200, "")
    ) -> Response:
        view, rule = self._view(), None
        values = dict.fromkeys(_FIELDS, "") | {"category": "preference"}
        values["workflow"] = request.query_params.get("workflow", "")
        if "rule_id" in request.path_params:
            values = view.fields(rule := find(view.memory, request.path_params["rule_id"]))
        version = view.memory.version_of(rule) if rule else None
        values |= typed or {}
        return self._pages.page(
            request,
            "rule.html",
            refusal[0],
            book=view,
            rule=rule,
            version=values.get("version", version),
            values=values,
            categories=CATEGORIES,
            refusal=refusal[1],
            is_saved=bool(version) and request.query_params.get("saved") == version,
        )

    def add(self, request: Request, form: Form) -> Response:
        typed = {name: lines_of(form.get(name, "")) for name in _FIELDS}
        try:
            given = _read(typed)
            given["workflow"] = typed["workflow"] or None
            return self._saved(self._book.add(Rule("", **given)))
        except GatepressError as error:
            return self.editor(request, typed, refusal_of(error))

    def edit(self, request: Request, form: Form) -> Response:
        """Only what was changed is given, so that an expiry's time of day is not lost."""
        view, name = self._view(), request.path_params["rule_id"]
        typed = {each: lines_of(form[each]) for each in _FIELDS if each in form}
        changed = dict(typed.items() - view.fields(find(view.memory, name)).items())
        version = form.get("version", "")
        try:
            rule = self._book.edit(name, version=version, **_read(changed))
        except ChangedMeanwhile:
            if "text/html" not in request.headers.get("accept", ""):
                raise  # The page's script shows only the message.
            return self.editor(request, typed, (409, _CHANGED_BELOW))
        except GatepressError as error:
            return self.editor(request, typed | {"version": version}, refusal_of(error))
        return self._saved(rule)

    def expire(self, request: Request, form: Form) -> Response:
        name, when = request.path_params["rule_id"], "never" if "undo" in form else "now"
        self._book.edit(name, expires=when, version=form.get("version", ""))
        return RedirectResponse(f"{place_of(request)}#rules", 303)

    def remove(self, request: Request, form: Form) -> Response:
        self._book.remove(request.path_params["rule_id"], form.get("version", ""))
        return RedirectResponse("/rules?removed=1", 303)

    def promote(self, request: Request, form: Form) -> Response:
        name, text = request.path_params["lesson_id"], lines_of(form.get("text", ""))
        self._book.promote(name, form.get("workflow"), text or None)
        return RedirectResponse(f"{place_of(request)}#learning", 303)

    def _taking(
        self, does: Callable[[Request, Form], Response]
    ) -> Callable[[Request], Awaitable[Response]]:
        async def take(request: Request) -> Response:
            form = await form_of(request)
            self._auth.require_form(request, form.get("key", ""))
            try:
                return await run_in_threadpool(does, request, form)
            except ChangedMeanwhile:
                raise HttpError(409, _CHANGED) from None

        return take

    def _view(self) -> RulesView:
        return RulesView(self._book.read(), self._queries.workflows, None, self._book.caveat)

    def _saved(self, rule: Rule) -> Response:
        version = self._book.read().version_of(rule)
        return RedirectResponse(f"/rules/{quote(rule.id, errors='replace')}?saved={version}", 303)


def _read(typed: Form) -> dict[str, Any]:
    if typed.get("category", CATEGORIES[0]) not in CATEGORIES:
        raise HttpError(400, "There is no such category.", f"Give one of: {', '.join(CATEGORIES)}.")
    phrases = [each.strip() for each in typed.get("forbid", "").split("\n") if each.strip()]
    return {**typed, "forbid": phrases} if "forbid" in typed else {**typed}
