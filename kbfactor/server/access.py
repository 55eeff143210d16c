"""Who may ask: the checks that come before any route."""

import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from hmac import compare_digest
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path
from typing import Self

from starlette.requests import Request
from starlette.responses import FileResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kbfactor.core.errors import InputError
from kbfactor.server.replies import refusal

PAGE = Path(__file__).with_name("page")
_HOST = re.compile(r"(?:\[([\da-f:.]+)\]|([\w.-]+))(?::(\d+))?")
_NO_TOKEN = (
    "This server needs its token, which is in the address that it printed, or in KBFACTOR_TOKEN. "
    "Send the header 'Authorization: Bearer TOKEN', or open the page as /?token=TOKEN."
)
_HEADERS = {
    b"content-security-policy": b"default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    b"x-content-type-options": b"nosniff",
    b"referrer-policy": b"same-origin",
    b"cache-control": b"no-store",
}


@dataclass(frozen=True)
class Access:
    """The token and the host names that a server accepts."""

    token: str
    is_token_new: bool  # nobody chose it, so the user has yet to be told
    names: frozenset[str]  # that a request's `Host` may have
    is_local: bool  # it listens on loopback alone

    @classmethod
    def of(cls, host: str, token: str | None, names: str | Iterable[str]) -> Self:
        """Return the access to a server at this host. Without a token, it makes one."""
        names = [names] if isinstance(names, str) else list(names)
        address = _ip_address(host)
        is_local = host == "localhost" or (address is not None and address.is_loopback)
        if token and not re.fullmatch(r"[\w.~-]+", token, re.ASCII):
            raise InputError(
                "A token goes into an address, so it may hold only letters, digits and . _ ~ -"
            )
        known = frozenset(map(str.lower, ["localhost", host, *names]))
        return cls(token or secrets.token_hex(24), not token, known, is_local)

    def knows(self, name: str) -> bool:
        """Return whether a `Host` is this server's.

        Another site can point a name of its own at this machine, but cannot pose as an IP address.
        """
        if name in self.names:
            return True
        address = _ip_address(name)
        return address is not None and (address.is_loopback or not self.is_local)

    def admits(self, token: str) -> bool:
        return compare_digest(token.encode(errors="replace"), self.token.encode())


def _ip_address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(text)
    except ValueError:
        return None


@dataclass(frozen=True)
class Guard:
    """ASGI middleware that applies an `Access`."""

    app: ASGIApp
    access: Access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS.items()]
            await send(message)

        answer = self._early_reply(Request(scope)) or self.app
        await answer(scope, receive, with_headers)

    def _early_reply(self, request: Request) -> Response | None:
        """Return a refusal or a redirection, or None if the request may reach its route."""
        headers = request.headers
        access = self.access
        host = _HOST.fullmatch(headers.get("host", "").lower())
        if not (host and access.knows(host[1] or host[2])):
            return refusal(403, "This server does not go by that Host. --allow-host adds a name.")
        origins = [f"http://{host[0]}", f"https://{host[0]}"]
        is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        path = request.scope["path"]
        if headers.get("origin", origins[0]).lower() not in origins or (is_foreign and path != "/"):
            return refusal(403, "A page of another site may not use this server.")
        if path.startswith("/page/"):  # the sign-in screen needs these files, which hold no data
            return None
        cookie = f"kbfactor-{host[3]}"  # cookies are shared among a machine's ports
        if path == "/" and access.admits(request.query_params.get("token", "")):
            onward = RedirectResponse("./", 303)
            onward.set_cookie(cookie, access.token, httponly=True, samesite="lax")
            return onward
        bearer = headers.get("authorization", "").partition(" ")[2]
        if access.admits(bearer) or access.admits(request.cookies.get(cookie, "")):
            return None
        reply = FileResponse(PAGE / "index.html", 401) if path == "/" else refusal(401, _NO_TOKEN)
        reply.headers["www-authenticate"] = "Bearer"
        return reply
