"""Posting JSON to a service, through its vendor's SDK or without one.

Both ways end in `connection.py`. Retries are off here: `models/retry.py` has the one policy.
"""

import functools
import importlib
from collections.abc import Mapping
from typing import Any, Protocol

from agency_eval.core import json_text
from agency_eval.models.hosted.connection import Connection, HttpResponse
from agency_eval.models.protocol import StopError

_JSON = {"Accept": "application/json", "Content-Type": "application/json"}
# An SDK makes a deep copy of each option that is left to its default, for each request.
_OPTIONS = {
    "headers": {},
    "params": {},
    "max_retries": 0,
    "timeout": None,
    "security": {"bearer_auth": True},
}


class Transport(Protocol):
    async def post(self, url: str, body: dict[str, Any]) -> HttpResponse:
        """Post `body`, or raise ConnectionError when no answer arrives."""


class PlainTransport:
    """For Gemini, whose SDK is large, and Ollama, whose SDK can't turn truncation off."""

    def __init__(self, connection: Connection, headers: Mapping[str, str]) -> None:
        self._connection, self._headers = connection, {**_JSON, **headers}

    async def post(self, url: str, body: dict[str, Any]) -> HttpResponse:
        return await self._connection.post(url, self._headers, json_text.encode(body))


class SdkTransport:
    """A client of the `openai` or `anthropic` SDK, without its reply objects, which are slow.

    An SDK takes headers from its vendor's variables, such as OPENAI_CUSTOM_HEADERS. For any other
    company's service, give `own_headers`, which replace them all before the request is signed.
    """

    def __init__(
        self,
        connection: Connection,
        sdk: Any,
        client_name: str,
        own_headers: Mapping[str, str] | None = None,
        **arguments: object,
    ) -> None:
        self._refused, self._unanswered = sdk.APIStatusError, sdk.APIConnectionError
        # Older SDKs are built on httpx, and newer ones on httpx2.
        base = next(c for c in sdk.DefaultAsyncHttpxClient.__mro__ if c.__name__ == "AsyncClient")
        httpx = importlib.import_module(base.__module__.partition(".")[0])
        http_client = _http_client(httpx, connection, own_headers)
        self.client = getattr(sdk, client_name)(
            max_retries=0, timeout=None, http_client=http_client, **arguments
        )
        self.client.platform_headers = dict  # They describe the user's machine to the vendor.

    async def post(self, url: str, body: dict[str, Any]) -> HttpResponse:
        # A whole URL gets bytes, which are quicker. A path's body is the client's to rewrite.
        payload = {"body": body} if url.startswith("/") else {"content": json_text.encode(body)}
        try:
            reply = await self.client.post(url, cast_to=bytes, options=_OPTIONS, **payload)
            return HttpResponse(200, {}, reply)
        except self._refused as error:
            response: HttpResponse = error.response.extensions["as_received"]
            return response
        except self._unanswered as error:
            if isinstance(error.__cause__, StopError):
                raise error.__cause__ from None
            raise ConnectionError(str(error.__cause__ or error)) from None


def _http_client(httpx: Any, connection: Connection, own: Mapping[str, str] | None) -> object:
    """Make the client that an SDK hands its requests to, which sends them on `connection`."""
    own_headers = None if own is None else {**_JSON, **own}

    @functools.lru_cache(maxsize=8)
    def parse(url: object, headers: tuple[tuple[str, str], ...]) -> tuple[object, object]:
        return httpx.URL(url), httpx.Headers(own_headers or headers)

    class Client(httpx.AsyncClient):  # type: ignore[misc]
        def build_request(self, method: str, url: object, headers: Any, **parts: Any) -> object:
            url, headers = parse(url, tuple(dict(headers).items()))
            body = {name: parts.get(name) for name in ("content", "json")}
            return httpx.Request(method, url, headers=headers, **body)

        async def send(self, request: Any, **_: object) -> object:
            headers = {name.decode(): value.decode() for name, value in request.headers.raw}
            response = await connection.post(str(request.url), headers, request.content)
            return httpx.Response(
                response.status,
                content=response.body,
                request=request,
                extensions={"as_received": response},
            )

    return Client(transport=httpx.AsyncBaseTransport(), trust_env=False)
