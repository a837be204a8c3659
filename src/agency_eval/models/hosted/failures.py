"""What an error from a service means: try again, fail this input, or stop the job."""

import contextlib
import re
from typing import Any

from agency_eval.core import json_text
from agency_eval.core.clock import requested_wait
from agency_eval.core.errors import UnfinishedError
from agency_eval.core.messages import one_line
from agency_eval.models.hosted.transport import HttpResponse
from agency_eval.models.protocol import CallError, RejectedError, StopError, TransientError

_SPENT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|(spend|usage)_limit_(exceeded|reached)"
    r'|"quotaId":\s*"[^"]*(PerDay|Daily)|credit balance is too low|API usage limits'
)
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key not valid|invalid_api_key")
_NO_MODEL = re.compile(
    r"model_not_found|DeploymentNotFound|not a valid model|(invalid|unknown) model", re.I
)
_TOO_LONG = re.compile(
    r"context_length_exceeded|maximum context length|exceed_context_size_error|prompt is too long"
    r"|exceeds the maximum number of tokens|longer than the context length"
    r"|exceeds the (available context|context length)|Request too large"
)
_FLAGGED = re.compile(r"content_filter|content_policy|invalid_prompt|flagged")
_RETRY_DELAY = re.compile(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"')


def classify(response: HttpResponse, text: str, name: str, key_variable: str) -> UnfinishedError:
    """Turn a failed response into the error to raise. `text` is its body, without the key."""
    status, wait = response.status, _requested_wait(response, text)
    said = f"HTTP {status}: {one_line(_message(text), 300).rstrip('.')}"
    if _SPENT.search(text) or (status == 402 and wait is None):
        return StopError(f"{name} has no quota left ({said}). Add credit or raise the limit.")
    if status == 413 or _TOO_LONG.search(text):
        return CallError(f"the prompt is too long for the judge ({said})")
    if status in (400, 403) and _FLAGGED.search(text):
        return CallError(f"the judge refused ({said})")
    if status in (401, 403) or _BAD_KEY.search(text):
        return StopError(f"{name} did not accept the key ({said}). Check {key_variable}.")
    if status == 404 or 300 <= status < 400 or (status == 400 and _NO_MODEL.search(text)):
        return StopError(f"{name} was not found ({said}). Check --judge and the endpoint.")
    may_pass = status in (402, 408, 409, 429) or status >= 500
    if may_pass and response.headers.get("x-should-retry") != "false":
        return TransientError(said, wait=wait, overloaded=status in (429, 503, 529))
    return RejectedError(said)


def _message(text: str) -> str:
    with contextlib.suppress(ValueError):
        body: Any = json_text.decode(text)
        match body:
            case {"error": {"message": str(message)} | str(message)} | {"message": str(message)}:
                return message
    return text


def _requested_wait(response: HttpResponse, text: str) -> float | None:
    wait, delay = requested_wait(response.headers), _RETRY_DELAY.search(text)
    return float(delay[1]) if wait is None and delay else wait
