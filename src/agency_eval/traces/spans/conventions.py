"""What a span's attributes mean, under OpenTelemetry's GenAI conventions and OpenInference's."""

import contextlib
import re
from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from agency_eval.core import json_text, prices

Kind = Literal["llm", "tool", "agent", "other"]
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("chat", "generate_content", "text_completion", "LLM"), "llm"),
    **dict.fromkeys(("execute_tool", "TOOL"), "tool"),
    **dict.fromkeys(("invoke_agent", "invoke_workflow", "AGENT", "CHAIN"), "agent"),
}
_MODEL = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
_INPUT_TOKENS = (
    "gen_ai.usage.input_tokens",
    "gen_ai.usage.prompt_tokens",
    "llm.token_count.prompt",
)
_OUTPUT_TOKENS = (
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "llm.token_count.completion",
)
_CACHE_READ = (
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "llm.token_count.prompt_details.cache_read",
)
_CACHE_WRITE = (
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_write.input_tokens",
    "llm.token_count.prompt_details.cache_write",
)
_COST = ("llm.cost.total", "operation.cost", "gen_ai.usage.cost")
_TOOL_ARGS = (
    "gen_ai.tool.call.arguments",
    "tool_arguments",
    "gcp.vertex.agent.tool_call_args",
    "input.value",
)
_TOOL_RESULT = (
    "gen_ai.tool.call.result",
    "tool_response",
    "gcp.vertex.agent.tool_response",
    "output.value",
)


class Span(msgspec.Struct):
    span_id: str
    parent_id: str | None
    name: str
    start_ns: int
    end_ns: int
    attributes: Mapping[str, Any]
    error: str | None = None

    def first(self, *keys: str) -> Any:
        return next(
            (self.attributes[key] for key in keys if self.attributes.get(key) is not None), None
        )

    @property
    def kind(self) -> Kind:
        if declared := self.first("openinference.span.kind", "gen_ai.operation.name"):
            return _KINDS.get(str(declared), "other")
        is_embedding = self.first("llm.request.type") == "embedding"
        return "llm" if self.first(*_MODEL) and not is_embedding else "other"


def llm_fields(span: Span) -> dict[str, Any]:
    """The fields of a `promptCompletion` event, each empty if the span doesn't have it."""
    model = str(span.first(*_MODEL) or "")
    used_in, used_out = _number(span.first(*_INPUT_TOKENS)), _number(span.first(*_OUTPUT_TOKENS))
    cost = _number(span.first(*_COST))
    if cost is None and model and used_in is not None and used_out is not None:
        cost = prices.cost_usd(
            model,
            input_tokens=int(used_in),
            output_tokens=int(used_out),
            cache_read_tokens=int(_number(span.first(*_CACHE_READ)) or 0),
            cache_write_tokens=int(_number(span.first(*_CACHE_WRITE)) or 0),
        )
    replies = _messages(
        span, "gen_ai.output.messages", "llm.output_messages.", "gen_ai.completion."
    )
    texts = [reply["content"] for reply in replies if reply["content"]]
    requests = [call for reply in replies for call in reply["toolCalls"]]
    return {
        "messages": _messages(
            span, "gen_ai.input.messages", "llm.input_messages.", "gen_ai.prompt."
        ),
        "completion": {"output": texts[-1] if texts else None, "toolCalls": requests}
        if replies
        else None,
        "model": model,
        "tools": [{"name": name} for name in _offered_tools(span)],
        "usage": {"inputTokens": used_in, "outputTokens": used_out}
        if used_in or used_out
        else None,
        "cost": None if cost is None else {"totalCost": cost},
    }


def tool_name(span: Span) -> str:
    return str(
        span.first("gen_ai.tool.name", "tool.name") or span.name.removeprefix("execute_tool ")
    )


def tool_args(span: Span) -> Any:
    return parsed(span.first(*_TOOL_ARGS))


def tool_result(span: Span) -> Any:
    return span.first(*_TOOL_RESULT)


def parsed(value: Any) -> Any:
    """Attributes can't nest, so emitters put JSON in a string."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        with contextlib.suppress(ValueError):
            structure = json_text.decode(value)
            json_text.check_nesting(structure)
            return structure
    return value


def _number(value: Any) -> float | None:
    return value if type(value) in (int, float) and 0 <= value < 1e15 else None


def _objects(value: Any) -> list[Mapping[str, Any]]:
    value = parsed(value)
    items = map(parsed, value) if isinstance(value, list | tuple) else ()
    return [item for item in items if isinstance(item, Mapping)]


def _indexed(attributes: Mapping[str, Any], prefix: str) -> list[dict[str, Any]]:
    """The list that was flattened into keys like `prefix0.role`."""
    items: dict[int, dict[str, Any]] = {}
    for key, value in attributes.items():
        if key.startswith(prefix) and (
            found := re.match(r"([0-9]{1,9})\.(.+)", key[len(prefix) :])
        ):
            items.setdefault(int(found[1]), {})[found[2].removeprefix("message.")] = value
    return [items[index] for index in sorted(items)]


def _messages(span: Span, structured: str, *flat_prefixes: str) -> list[dict[str, Any]]:
    if messages := _objects(span.first(structured)):
        return [
            _from_parts(message.get("role"), _objects(message.get("parts"))) for message in messages
        ]
    return [
        _from_flat(flat) for prefix in flat_prefixes for flat in _indexed(span.attributes, prefix)
    ]


def _from_parts(role: Any, parts: list[Mapping[str, Any]]) -> dict[str, Any]:
    texts = [str(part.get("content") or "") for part in parts if part.get("type") == "text"]
    calls = [
        {"name": part.get("name"), "arguments": parsed(part.get("arguments"))}
        for part in parts
        if part.get("type") == "tool_call"
    ]
    return {"role": role, "content": "".join(texts) or None, "toolCalls": calls}


def _from_flat(flat: dict[str, Any]) -> dict[str, Any]:
    parts = (part.get("message_content.text") or "" for part in _indexed(flat, "contents."))
    calls = [
        {
            "name": call.get("tool_call.function.name") or call.get("name"),
            "arguments": parsed(call.get("tool_call.function.arguments") or call.get("arguments")),
        }
        for call in _indexed(flat, "tool_calls.")
    ]
    content = flat.get("content") or "".join(map(str, parts)) or None
    return {"role": flat.get("role"), "content": content, "toolCalls": calls}


def _offered_tools(span: Span) -> list[Any]:
    schemas = [tool.get("tool.json_schema") for tool in _indexed(span.attributes, "llm.tools.")]
    definitions = [
        *_objects(span.first("gen_ai.tool.definitions")),
        *_objects(schemas),
        *_indexed(span.attributes, "llm.request.functions."),
    ]
    return [(_objects([tool.get("function")]) or [tool])[0].get("name") for tool in definitions]
