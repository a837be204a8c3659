"""Posting JSON to a service, through its vendor's SDK or without one.

Both ways end in `connection.py`. Retries are off here: `models/retry.py` has the one policy.
"""

import importlib
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, Protocol

from agency_eval.core import json_text
from agency_eval.models.hosted.connection import Connection, HttpResponse
from agency_eval.models.protocol import StopError

_JSON = {"Accept": "application/json", "Content-Type": "application/json"}
_ABOUT_THE_MACHINE = "x-stainless-"
"""The start of the headers in which an SDK describes the user's machine to its vendor."""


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
    """A client of the `openai` or `anthropic` SDK, which routes and signs each request.

    An SDK takes headers from its vendor's variables, such as OPENAI_CUSTOM_HEADERS. For any other
    company's service, give `own_headers`, which replace them all before the request is signed.
    """

    def __init__(
        self,
        connection: Connection,
        sdk: ModuleType,
        client_class: Callable[..., Any],
        own_headers: Mapping[str, str] | None = None,
        **arguments: object,
    ) -> None:
        self._refused, self._unanswered = sdk.APIStatusError, sdk.APIConnectionError
        # Older SDKs are built on httpx, and newer ones on httpx2.
        base = next(c for c in sdk.DefaultAsyncHttpxClient.__mro__ if c.__name__ == "AsyncClient")
        httpx = importlib.import_module(base.__module__.partition(".")[0])
        self._response_class = httpx.Response
        http_client = _http_client(httpx, connection, own_headers)
        self.client = client_class(
            max_retries=0, timeout=None, http_client=http_client, **arguments
        )

    async def post(self, url: str, body: dict[str, Any]) -> HttpResponse:
        # A whole URL gets the bytes as they are. A path's body is the client's to rewrite.
        payload = {"body": body} if url.startswith("/") else {"content": json_text.encode(body)}
        try:
            response = await self.client.post(url, cast_to=self._response_class, **payload)
            return HttpResponse(200, {}, response.content)
        except self._refused as error:
            as_received: HttpResponse = error.response.extensions["as_received"]
            return as_received
        except self._unanswered as error:
            if isinstance(error.__cause__, StopError):
                raise error.__cause__ from None
            raise ConnectionError(str(error.__cause__ or error)) from None


def _http_client(httpx: Any, connection: Connection, own: Mapping[str, str] | None) -> object:
    """Make the client that an SDK hands its requests to, which sends them on `connection`."""

    def headers_to_send(offered: object) -> dict[str, str]:
        if own is not None:
            return {**_JSON, **own}
        return {
            name: value
            for name, value in httpx.Headers(offered).items()
            if not name.lower().startswith(_ABOUT_THE_MACHINE)
        }

    class Client(httpx.AsyncClient):  # type: ignore[misc]
        def build_request(self, method: str, url: object, headers: object, **parts: Any) -> object:
            body = {name: parts.get(name) for name in ("content", "json")}
            return httpx.Request(method, url, headers=headers_to_send(headers), **body)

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
