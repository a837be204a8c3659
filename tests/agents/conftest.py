"""Fixtures for agents at a URL."""

import contextlib

import pytest
from starlette.responses import JSONResponse

from tests.support.web_agent import serving


@pytest.fixture
def endpoint():
    """Serves a function of the request's body, and keeps the requests in `seen`."""
    with contextlib.ExitStack() as stack:

        def serve(respond):
            async def handle(request):
                serve.seen.append((await request.json(), request.headers))
                reply = respond(await request.json())
                return JSONResponse(reply) if isinstance(reply, dict) else reply

            return stack.enter_context(serving(handle))

        serve.seen = []
        yield serve
