"""An agent that is an HTTP endpoint, which is sent one request for each turn."""

import os
import random
import re
import socket
import string
import time
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar
from urllib.parse import urljoin, urlsplit

from agency_eval.agents.conversation import scripted_turns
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
)
from agency_eval.agents.url_client import HttpReply, UrlClient, route_to
from agency_eval.agents.url_replies import read_reply, response_of
from agency_eval.core import json_text
from agency_eval.core.clock import requested_wait
from agency_eval.core.errors import InputError
from agency_eval.core.limits import LONGEST_WAIT
from agency_eval.core.messages import one_line
from agency_eval.core.secrets import (
    KEY_MARK,
    options_without_secrets,
    remember_secrets,
    secrets_among,
    without_secrets,
)
from agency_eval.suites.inputs import Input
from agency_eval.wire.parts import files_in
from agency_eval.wire.servers import a2a, adk
from agency_eval.wire.servers.exchange import Asked
from agency_eval.wire.servers.protocols import REQUEST_WRITERS
from agency_eval.wire.servers.unknown import Selection

URL_OPTIONS = (
    *("agent_protocol", "agent_body", "agent_headers"),
    *("agent_output", "agent_events", "agent_join", "agent_end"),
)
_CONNECT_SECONDS = 10
_KEEP_THEIR_OWN_HISTORY = ("adk", "a2a", "a2a-0.3")
_STRING_OR_PLACEHOLDER = rf'"(?:[^"\\]|\\.)*"|{PLACEHOLDER.pattern}'


class UrlAgent(Agent, frozen=True, kw_only=True, tag="url"):
    needs_process: ClassVar[bool] = False
    url: str
    body: Any
    """The parsed template, or None for the request of `protocol`."""
    protocol: str
    selection: Selection
    headers: dict[str, str]
    """Their values may name variables, which are filled in where the trial runs."""

    def check_input(self, item: Input) -> None:
        placeholders = set(PLACEHOLDER.findall(json_text.as_text(self.body)))
        drops_files = self.body is not None and not placeholders & {"messages", "attachments"}
        if drops_files and any(files_in(t.messages[-1]["content"]) for t in scripted_turns(item)):
            raise InputError(
                f"the input {item.id} has a file, which --agent-body has no place for. "
                "Add {attachments} or {messages} to it."
            )
        has_history = isinstance(item.task, list) and len(item.task) > 1
        if has_history and self.protocol in _KEEP_THEIR_OWN_HISTORY:
            raise InputError(
                f"the input {item.id} gives a history, which a request of {self.protocol} has no "
                "place for. Write the user's messages as `turns`."
            )

    def prepare(self, surroundings: Surroundings) -> Prepared:
        self.filled_headers()
        parts = urlsplit(self.url)
        if route_to(self.url).proxy is None:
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
        if self.protocol == "a2a":
            headers |= a2a.HEADERS
        for name, value in self.headers.items():
            template = string.Template(value)
            for variable in template.get_identifiers():
                if not os.environ.get(variable):
                    raise InputError(f"--agent-header {name}: ${variable} is not set. Set it.")
                remember_secrets([os.environ[variable].strip()])
            headers[name] = template.safe_substitute(os.environ).strip()
            if not re.fullmatch("[ -~]*", headers[name]):
                raise InputError(f"--agent-header {name}: its value must be plain ASCII. Fix it.")
            remember_secrets(secrets_among({name: headers[name]}))
        return headers

    def request_body(self, asked: Asked, task: Any) -> Any:
        """Fill in the body for one turn."""
        if self.body is None:
            return REQUEST_WRITERS[self.protocol](asked)
        own = {"task": task, "messages": asked.messages, "conversation": asked.conversation}
        urls = [media.data_url for media in asked.files]
        return _filled_json(self.body, {"attachments": urls} | self.params | own)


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
    if options.agent_protocol and options.agent_body is not None:
        raise InputError("--agent-protocol and --agent-body both say what to post. Drop one.")
    if options.agent_protocol == "adk" and adk.APP_PARAM not in options.params:
        raise InputError(f"--agent-protocol adk needs the app, as in --param {adk.APP_PARAM}=shop.")
    return UrlAgent(
        label=stored_url(url),
        params=dict(options.params),
        url=url,
        body=None if options.agent_body is None else _template(options.agent_body, options.params),
        protocol=options.agent_protocol or "chat",
        selection=Selection(
            path=options.agent_output,
            kinds=tuple(options.agent_events),
            join=options.agent_join,
            end=options.agent_end,
        ),
        headers=_headers(options.agent_headers),
    )


def stored_url(url: str) -> str:
    """Return a URL as it may be stored and shown, without any key in its query."""
    stored: str = options_without_secrets(url)
    return stored


def stored_header(header: str) -> str:
    """Return a header as it may be stored: its value is kept only if variables supply it."""
    name, value = _header(header)
    return without_secrets(header) if "$" in value else f"{name}: {KEY_MARK}"


def _headers(texts: Sequence[str]) -> dict[str, str]:
    headers: dict[str, str] = {}
    for name, value in map(_header, texts):
        if headers.setdefault(name.title(), value) != value:
            raise InputError(f"--agent-header gives {name} two values. Keep one, or join them.")
    return headers


def _header(text: str) -> tuple[str, str]:
    if not (found := re.fullmatch(r"\s*([\w-]+)\s*:(.*)", text, re.A)):
        raise InputError("--agent-header is written 'Name: value', as in 'X-Key: $MY_KEY'.")
    return found[1], found[2].strip()


def _template(text: str, params: Mapping[str, Any]) -> Any:
    if not re.search(r"\{(task|messages)\}", text):
        raise InputError("--agent-body needs {task} or {messages}, as in '{\"q\": {task}}'.")
    require_used(params, text, "--agent-body")

    def quoted(found: re.Match[str]) -> str:
        if found[1] not in (None, "task", "messages", "conversation", "attachments", *params):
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
        self._agent, self._trial_id = agent, surroundings.trial_id
        self._client = UrlClient(agent.url, agent.filled_headers(), surroundings.timeout)
        self._needs_session = agent.protocol == "adk"
        self._open_task: str | None = None

    def send(self, turn: NextTurn) -> Response:
        agent, started = self._agent, time.perf_counter()
        asked = Asked(self._trial_id, turn.messages, agent.params, self._open_task)
        body = agent.request_body(asked, turn.latest)
        if self._needs_session:
            path, session = adk.session_request(body)
            self._post(urljoin(agent.url, path), session)
            self._needs_session = False
        sent, seconds = self._post(agent.url, body)
        reply = read_reply(sent, asked.latest, agent.selection, is_known=agent.body is None)
        self._open_task = reply.open_task
        response = response_of(reply)
        response.waited = time.perf_counter() - started - seconds
        return response

    def close(self) -> None:
        self._client.close()

    def _post(self, url: str, body: Any) -> tuple[HttpReply, float]:
        """Post until the server lets us in, and return its reply with the seconds that it took."""
        encoded, first_sent = json_text.encode(body), time.perf_counter()
        while True:
            sent = time.perf_counter()
            reply = self._client.post(url, encoded)
            if reply.status < 300:
                return reply, time.perf_counter() - sent
            if reply.status != 429:
                raise _refusal(reply)
            time.sleep(_wait(reply.headers, time.perf_counter() - first_sent))


def _refusal(reply: HttpReply) -> AgentFailed:
    """Return the failure that an error status stands for."""
    said = one_line(without_secrets(reply.headers.get("location") or reply.text), 300)
    cause = f"HTTP {reply.status}: {said or reply.reason}"
    if is_outage_status(reply.status):
        return AgentFailed(cause, Outage(cause, reply.status))
    if reply.status in (400, 422):
        cause += "\nIf it takes another request, pass --agent-protocol or --agent-body."
    return AgentFailed(cause)


def _wait(headers: Mapping[str, str], waited: float) -> float:
    """Return the seconds to wait after a 429. Raises TrialUnfinished once that is too long."""
    asked = requested_wait(headers)
    seconds = min(30, max(0.1, waited)) if asked is None or not asked > 0 else asked
    if waited + seconds > LONGEST_WAIT:
        raise TrialUnfinished(f"the endpoint answers 429 for over {LONGEST_WAIT} s")
    return seconds * random.SystemRandom().uniform(1, 1.25)
