"""An agent that is an HTTP endpoint, which is sent one request for each turn."""

import contextlib
import functools
import os
import random
import re
import socket
import string
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar
from urllib.parse import urlsplit

from agency_eval.agents.options import AgentOptions
from agency_eval.agents.outages import Outage, is_outage_status
from agency_eval.agents.protocol import (
    PLACEHOLDER,
    Agent,
    AgentFailed,
    NextTurn,
    Prepared,
    Response,
    Surroundings,
    TrialUnfinished,
    filled,
    require_used,
    timed_out,
)
from agency_eval.agents.url_replies import read_response
from agency_eval.core import json_text
from agency_eval.core.clock import requested_wait
from agency_eval.core.errors import InputError
from agency_eval.core.limits import LONGEST_WAIT
from agency_eval.core.messages import one_line
from agency_eval.core.secrets import KEY_MARK, is_secret_name, remember_secrets, without_secrets

if TYPE_CHECKING:
    from email.message import Message
    from urllib.request import OpenerDirector

_CONNECT_SECONDS = 10
_STRING_OR_PLACEHOLDER = rf'"(?:[^"\\]|\\.)*"|{PLACEHOLDER.pattern}'


class UrlAgent(Agent, frozen=True, kw_only=True, tag="url"):
    needs_process: ClassVar[bool] = False
    url: str
    body: Any
    """The parsed template, or None for OpenAI's chat request."""
    output: str | None
    headers: dict[str, str]
    """Their values may name variables, which are filled in where the trial runs."""

    def prepare(self, surroundings: Surroundings) -> Prepared:
        from urllib.request import getproxies

        self.filled_headers()
        parts = urlsplit(self.url)
        if _is_loopback(self.url) or parts.scheme not in getproxies():
            port = parts.port or (443 if parts.scheme == "https" else 80)
            try:
                socket.create_connection((parts.hostname, port), _CONNECT_SECONDS).close()
            except OSError as error:
                raise InputError(
                    f"--agent-url {self.label}: nothing answers ({error.strerror or error}). "
                    "Start the service, or check the address."
                ) from None
        return Prepared()

    def open(self, surroundings: Surroundings) -> "_OpenUrl":
        return _OpenUrl(self, surroundings)

    def filled_headers(self) -> dict[str, str]:
        """Return the headers with their variables filled in, which are keys from then on."""
        headers = {"Content-Type": "application/json", "User-Agent": "agency-eval"}
        for name, value in self.headers.items():
            template = string.Template(value)
            for variable in template.get_identifiers():
                if not os.environ.get(variable):
                    raise InputError(f"--agent-header {name}: ${variable} is not set. Set it.")
                remember_secrets([os.environ[variable].strip()])
            headers[name] = template.safe_substitute(os.environ).strip()
            if not re.fullmatch("[ -~]*", headers[name]):
                raise InputError(f"--agent-header {name}: its value must be plain ASCII. Fix it.")
            if is_secret_name(name) or name.lower() in ("authorization", "cookie"):
                remember_secrets([headers[name].rpartition(" ")[2]])
        return headers

    def request_body(self, turn: NextTurn, trial_id: str) -> Any:
        """Fill in the body for one turn."""
        if self.body is None:
            return {"model": "agent", **self.params, "messages": turn.messages}
        own = {"task": turn.latest, "messages": turn.messages, "conversation": trial_id}
        return _filled_json(self.body, self.params | own)


def url_agent(options: AgentOptions) -> UrlAgent:
    """Describe the agent of `--agent-url`."""
    url = options.agent_url or ""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not re.fullmatch("[!-~]+", url):
        raise InputError("--agent-url is not an http or https URL. Give the endpoint's address.")
    if "@" in parts.netloc:
        raise InputError("--agent-url holds a password. Send it with --agent-header instead.")
    return UrlAgent(
        label=stored_url(url),
        params=dict(options.params),
        url=url,
        body=None if options.agent_body is None else _template(options.agent_body, options.params),
        output=options.agent_output,
        headers=dict(map(_header, options.agent_headers)),
    )


def stored_url(url: str) -> str:
    """Return a URL as it may be stored and shown, without any key in its query."""

    def masked(found: re.Match[str]) -> str:
        if not is_secret_name(found[1]):
            return found[0]
        remember_secrets([found[2]])
        return f"{found[1]}={KEY_MARK}"

    return without_secrets(re.sub(r"(?<=[?&])([^=&]+)=([^&#]*)", masked, url))


def stored_header(header: str) -> str:
    """Return a header as it may be stored: its value is kept only if variables supply it."""
    name, value = _header(header)
    return without_secrets(header) if "$" in value else f"{name}: {KEY_MARK}"


def _header(text: str) -> tuple[str, str]:
    if not (found := re.fullmatch(r"\s*([\w-]+)\s*:(.*)", text, re.A)):
        raise InputError("--agent-header is written 'Name: value', as in 'X-Key: $MY_KEY'.")
    return found[1], found[2].strip()


def _template(text: str, params: Mapping[str, Any]) -> Any:
    if not re.search(r"\{(task|messages)\}", text):
        raise InputError("--agent-body needs {task} or {messages}, as in '{\"q\": {task}}'.")
    require_used(params, text, "--agent-body")

    def quoted(found: re.Match[str]) -> str:
        if found[1] not in (None, "task", "messages", "conversation", *params):
            raise InputError(f"--agent-body has {found[0]}. Give it by --param {found[1]}=VALUE.")
        return f'"{found[0]}"' if found[1] else found[0]

    try:
        body = json_text.decode(re.sub(_STRING_OR_PLACEHOLDER, quoted, text))
        json_text.check_nesting(body)
    except ValueError as error:
        raise InputError(f"--agent-body is not JSON: {error}. Fix it.") from None
    return body


def _filled_json(template: Any, values: dict[str, Any]) -> Any:
    """Fill in a parsed template. A text that is only a placeholder becomes the value itself."""
    if isinstance(template, dict):
        return {key: _filled_json(item, values) for key, item in template.items()}
    if isinstance(template, list):
        return [_filled_json(item, values) for item in template]
    if not isinstance(template, str):
        return template
    whole = PLACEHOLDER.fullmatch(template)
    return values[whole[1]] if whole and whole[1] in values else filled(template, values)


class _OpenUrl:
    def __init__(self, agent: UrlAgent, surroundings: Surroundings) -> None:
        self._agent, self._surroundings = agent, surroundings
        self._headers = agent.filled_headers()

    def send(self, turn: NextTurn) -> Response:
        from urllib.error import HTTPError

        body = json_text.encode(self._agent.request_body(turn, self._surroundings.trial_id))
        first_sent = sent = time.perf_counter()
        while True:
            try:
                response = self._post(body)
            except HTTPError as error:
                with error:
                    if error.code != 429:
                        raise _refusal(error) from None
                time.sleep(_wait(error.headers, time.perf_counter() - first_sent))
                sent = time.perf_counter()
            else:
                response.waited = sent - first_sent
                response.shows_calls = any(e["completion"]["toolCalls"] for e in response.events)
                return response

    def close(self) -> None:
        pass

    def _post(self, body: bytes) -> Response:
        """Send one request, on a connection of its own so that trials share nothing."""
        from http.client import HTTPException
        from urllib.error import HTTPError, URLError
        from urllib.request import Request

        agent, timeout = self._agent, self._surroundings.timeout
        deadline = time.monotonic() + timeout
        try:
            with _opener(agent.url).open(
                Request(agent.url, body, self._headers), None, timeout
            ) as got:
                return read_response(got, deadline, agent.output, is_chat=agent.body is None)
        except HTTPError:
            raise
        except URLError as error:  # The request was never sent, so the agent did nothing wrong.
            cause = f"{agent.label} can't be reached: {error.reason}"
            raise AgentFailed(cause, Outage(cause)) from None
        except TimeoutError:
            raise timed_out(timeout) from None
        except (OSError, HTTPException) as error:
            cause = f"the reply broke off: {one_line(repr(error), 200)}"
            raise AgentFailed(cause, Outage(cause)) from None


def _refusal(error: Any) -> AgentFailed:
    """Return the failure that an error status stands for."""
    said = ""
    with contextlib.suppress(Exception):
        said = error.headers.get("Location") or error.read(20_000).decode(errors="replace")
    cause = f"HTTP {error.code}: {one_line(without_secrets(said), 300) or error.reason}"
    return AgentFailed(cause, Outage(cause, error.code) if is_outage_status(error.code) else None)


def _wait(headers: "Message", waited: float) -> float:
    """Return the seconds to wait after a 429. Raises TrialUnfinished once that is too long."""
    asked = requested_wait({name.lower(): value for name, value in headers.items()})
    seconds = min(30, max(0.1, waited)) if asked is None or not asked > 0 else asked
    if waited + seconds > LONGEST_WAIT:
        raise TrialUnfinished(f"the endpoint answers 429 for over {LONGEST_WAIT} s")
    return seconds * random.SystemRandom().uniform(1, 1.25)


def _is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")


@functools.cache
def _opener(url: str) -> "OpenerDirector":
    """Make a client that follows no redirect, which would carry the headers elsewhere."""
    import ssl
    from urllib import request

    opener = request.OpenerDirector()
    is_secure = url.startswith("https")
    for handler in (
        request.ProxyHandler({} if _is_loopback(url) else None),
        request.HTTPSHandler(context=ssl.create_default_context() if is_secure else None),
        request.HTTPHandler(),
        request.HTTPDefaultErrorHandler(),
        request.HTTPErrorProcessor(),
    ):
        opener.add_handler(handler)
    return opener
