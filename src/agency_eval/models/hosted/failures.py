"""What an error from a service means: try again, fail this input, or stop the job."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from agency_eval.core import json_text
from agency_eval.core.clock import requested_wait
from agency_eval.core.errors import UnfinishedError
from agency_eval.core.messages import one_line
from agency_eval.models.hosted.connection import HttpResponse
from agency_eval.models.protocol import CallError, RejectedError, Reply, StopError, TransientError
from agency_eval.wire.faults import SPENT_QUOTA

_SHUT_OUT = re.compile(r"organization has been disabled|User location is not supported")
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key not valid|invalid_api_key|Incorrect API key")
_NO_MODEL = re.compile(
    r"model_not_found|DeploymentNotFound|not a valid model|(invalid|unknown) model|model not exist"
    r"|model identifier is invalid|on-demand throughput",
    re.I,
)
_TOO_LONG = re.compile(
    r"context_length_exceeded|maximum (context|prompt) length|exceed_context_size_error"
    r"|(prompt|Input) is too long|exceeds the maximum number of tokens"
    r"|longer than the context length|exceeds the (available context|context length)"
    r"|Request too large"
)
_FLAGGED = re.compile(r"content_filter|content_policy|invalid_prompt|flagged|guardrail", re.I)
_ABOUT_THE_SCHEMA = re.compile(
    r"response_format|json_?schema|structured.output|output_config(\.format|:)|json mode|grammar"
    r"|invalid format|requested parameters",
    re.I,
)
_ABOUT_A_PARAMETER = re.compile(
    r"(unknown|unrecognized|unsupported|unexpected|invalid) (request )?(parameter|field|argument)"
    r"|extra inputs|not (supported|enabled) (for|with|by|on) (this|the) model",
    re.I,
)
_RETRY_DELAY = re.compile(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"')
_PASSING = (200, 402, 408, 409, 424, 429)


def classify(response: HttpResponse, text: str, name: str, credentials: str) -> UnfinishedError:
    """Turn a failed response into the error to raise. `text` is its body, without keys."""
    status = response.status
    wait = _requested_wait(response, text)
    said = describe(response, text)
    # First, since a guardrail quotes the input, which may hold any of the other signs.
    if status in (400, 403) and _FLAGGED.search(text):
        return CallError(f"the judge refused ({said})")
    if SPENT_QUOTA.search(text) or (status == 402 and wait is None):
        return StopError(f"{name} has no quota left ({said}). Add credit or raise the limit.")
    if _SHUT_OUT.search(text):
        return StopError(f"{name} does not serve this account ({said}). Ask its provider.")
    if status == 413 or _TOO_LONG.search(text):
        return CallError(f"the prompt is too long for the judge ({said})")
    if error := _setup_error(status, text, said, name, credentials):
        return error
    if _may_pass(response):
        # A success that can't be read may still be charged for, so its cost is unknown.
        paid = Reply("") if status == 200 else None
        return TransientError(said, wait=wait, overloaded=status in (429, 503, 529), paid=paid)
    return RejectedError(said)


def _setup_error(
    status: int, text: str, said: str, name: str, credentials: str
) -> StopError | None:
    """Return the error for a wrong key, proxy, model or endpoint, if that is the cause."""
    if status in (401, 403) or _BAD_KEY.search(text):
        return StopError(f"{name} did not accept the key ({said}). Check {credentials}.")
    if status == 407:
        return StopError(f"the proxy wants a password ({said}). Check HTTP_PROXY and ALL_PROXY.")
    if status in (404, 405) or 300 <= status < 400 or (status == 400 and _NO_MODEL.search(text)):
        return StopError(f"{name} was not found ({said}). Check --judge and the endpoint.")
    return None


def _may_pass(response: HttpResponse) -> bool:
    """Say whether the same request may succeed later."""
    if response.headers.get("x-should-retry") == "false":
        return False
    return response.status in _PASSING or response.status >= 500


def describe(response: HttpResponse, text: str) -> str:
    """Say in one line what the service answered."""
    message = one_line(_message(text), 300).rstrip(".")
    if response.status == 200:
        return f"the answer holds no reply: {message}"
    return f"HTTP {response.status}: {message}"


def unwrapped(response: HttpResponse, text: str) -> HttpResponse:
    """Give an error that a gateway wrapped in a success the status that it names."""
    code = response.status == 200 and re.search(r'"code":\s*"?([45]\d\d)\b', text)
    return HttpResponse(int(code[1]), response.headers, response.body) if code else response


def is_about_the_schema(text: str) -> bool:
    return bool(_ABOUT_THE_SCHEMA.search(text)) and not _TOO_LONG.search(text)


def is_about_the_account(text: str) -> bool:
    return bool(SPENT_QUOTA.search(text) or _SHUT_OUT.search(text) or _BAD_KEY.search(text))


def options_blamed(text: str, options: Mapping[str, Any]) -> list[str]:
    """List the options that a complaint names, or all of them if it blames some parameter."""
    named = [
        option
        for option, value in options.items()
        if any(_mentions(text, name) for name in _names_in({option: value}))
    ]
    return named or (list(options) if _ABOUT_A_PARAMETER.search(text) else [])


def _names_in(value: object) -> Iterator[str]:
    for name, inner in value.items() if isinstance(value, Mapping) else ():
        if name != "type":  # Every error has a field of this name.
            yield str(name)
        yield from _names_in(inner)


def _mentions(text: str, name: str) -> bool:
    """Look for a field's name however it is spelt: topK, top_k or "top k"."""
    words = re.split(r"_|(?<=[a-z])(?=[A-Z])", name)
    spellings = "[_ ]?".join(map(re.escape, words))
    return re.search(rf"(?<![\w\\]){spellings}\b", text, re.I) is not None


def _message(text: str) -> str:
    """Find the cause in an error's body, and in the upstream error that a gateway passes on."""
    body = json_text.structure_in(text)
    match body:
        case [{"error": error}, *_] | {"choices": [{"error": error}, *_]} | {"error": error}:
            body = error
    match body:
        case {"message": str(message), "metadata": {"raw": str() | dict() as raw}}:
            return f"{message}: {_message(json_text.as_text(raw))}"
        case {"message": str(message), "metadata": {"reasons": [*reasons]}}:
            return f"{message}: {', '.join(map(str, reasons))}"
        case {"message": str(message)} | {"Message": str(message)} | str(message):
            return message
    return text


def _requested_wait(response: HttpResponse, text: str) -> float | None:
    wait, delay = requested_wait(response.headers), _RETRY_DELAY.search(text)
    return float(delay[1]) if wait is None and delay else wait
