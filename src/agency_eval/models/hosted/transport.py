"""Posting bytes to a service. Retries are off here: `models/retry.py` has the one policy."""

from collections.abc import Mapping
from typing import Any, Protocol

import msgspec


class HttpResponse(msgspec.Struct, frozen=True):
    status: int
    headers: Mapping[str, str]
    body: bytes


class Transport(Protocol):
    async def post(self, path: str, body: bytes) -> HttpResponse:
        """Post `body` to `path`, or raise ConnectionError when no answer arrives."""

    async def close(self) -> None: ...


class SdkTransport:
    """The `openai` or `anthropic` SDK, without the reply objects, which cost half of a call."""

    def __init__(self, sdk: Any, client_type: Any, base_url: str, api_key: str) -> None:
        self._sdk = sdk
        self._base_url = base_url
        # A redirect would carry users' text to a place that was never named.
        http_client = sdk.DefaultAioHttpClient(follow_redirects=False)
        self.client = client_type(
            base_url=base_url, api_key=api_key, max_retries=0, timeout=None, http_client=http_client
        )

    async def post(self, path: str, body: bytes) -> HttpResponse:
        url = self._base_url + path  # The SDK is slow to join them.
        try:
            return HttpResponse(200, {}, await self.client.post(url, cast_to=bytes, content=body))
        except self._sdk.APIStatusError as error:
            return HttpResponse(error.status_code, error.response.headers, error.response.content)
        except self._sdk.APIConnectionError as error:
            raise ConnectionError(str(error.__cause__ or error)) from None

    async def close(self) -> None:
        await self.client.close()


class PlainTransport:
    """For Gemini, whose SDK is large, and Ollama, whose SDK can't turn truncation off."""

    def __init__(self, base_url: str, headers: Mapping[str, str]) -> None:
        import aiohttp

        self._base_url = base_url
        self._session = aiohttp.ClientSession(
            headers={"Content-Type": "application/json", **headers},
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(),
            trust_env=True,
        )

    async def post(self, path: str, body: bytes) -> HttpResponse:
        import aiohttp

        url = self._base_url + path
        try:
            async with self._session.post(url, data=body, allow_redirects=False) as response:
                return HttpResponse(response.status, response.headers, await response.read())
        except aiohttp.ClientError as error:
            raise ConnectionError(str(error)) from None

    async def close(self) -> None:
        await self._session.close()
