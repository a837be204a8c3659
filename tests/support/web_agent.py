"""An agent behind a real web framework, on loopback."""

import contextlib
import socket
import threading

import uvicorn
from starlette.applications import Starlette
from starlette.routing import Route

from tests.support.files import wait_until


@contextlib.contextmanager
def serving(endpoint):
    """Serve an async function of a request, and yield its URL."""
    app = Starlette(routes=[Route("/{path:path}", endpoint, methods=["POST"])])
    server = uvicorn.Server(uvicorn.Config(app, log_level="critical", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        wait_until(lambda: server.started)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/chat"
        finally:
            server.should_exit = True
            thread.join()
