"""LangGraph's server: the state that a run ends with, or a stream of its states or messages."""

from typing import Any

from msgspec import UNSET

from agency_eval.records.fields import member, message_text, number, text
from agency_eval.wire import openai_chat
from agency_eval.wire.calls import Fault, ModelReply, Usage, count, objects
from agency_eval.wire.messages import Returned, read_call, read_messages
from agency_eval.wire.servers.exchange import AgentReply, Asked, add_result, final_text, since_asked
from agency_eval.wire.streams import StreamEvent

_Message = dict[str, Any]
_CHUNK = "AIMessageChunk"
_FROM_THE_MODEL = ("ai", "assistant", _CHUNK)
_FINISH_REASONS = ("finish_reason", "stop_reason", "stopReason", "done_reason")


def write_request(asked: Asked) -> dict[str, Any]:
    own = {"assistant_id": "agent", "stream_mode": "values", "stream_subgraphs": True}
    return {**own, **asked.params, "input": {"messages": asked.messages}}


def is_reply(event: StreamEvent) -> bool:
    data = event.data
    if event.name == "metadata":
        return member(data, "run_id") is not None and member(data, "attempt") is not None
    if member(data, "__error__") is not None:
        return True
    if event.name in ("messages", "messages/partial", "messages/complete"):
        messages = list(objects(data))
    else:
        states = _updates(data) if event.name == "updates" else [data]
        messages = [message for state in states for message in _messages_in(state)]
    return any(message.get("type") in ("human", "ai", _CHUNK) for message in messages)


def read_reply(events: list[StreamEvent], asked: str) -> AgentReply:
    run = _Run(asked)
    for event in events:
        run.add(event)
    steps = _steps(list(run.messages.values()))
    reply = AgentReply(state=run.state, fault=run.fault, shows_calls=bool(run.messages))
    # A node may write a message itself, which is no call of a model.
    reply.steps = [step for step in steps if step.model or step.usage or step.tool_calls]
    is_settled = run.is_interrupted or not any(event.name for event in events)
    reply.is_whole = is_settled or run.could_be_over()
    if (structured := member(run.state, "structured_response")) is not None:
        reply.answer, reply.is_whole = structured, True
    elif is_settled and _role(run.last_message) == "tool":  # The tool has `return_direct`.
        reply.answer = run.last_message.get("content")
    elif run.messages or _messages_in(run.state):
        reply.answer = final_text(steps)
    else:
        reply.answer = run.state
    return reply


class _Run:
    """The messages of a run by their ids, each as its chunks or as the one that replaced them."""

    def __init__(self, asked: str) -> None:
        self.messages: dict[object, list[_Message]] = {}
        self.state: Any = UNSET
        self.fault: Fault | None = None
        self.is_interrupted = False
        self._asked = asked
        self._has_progressed = False
        self._unfinished: set[object] = set()

    @property
    def last_message(self) -> _Message:
        return next(reversed(self.messages.values()), [{}])[-1]

    def could_be_over(self) -> bool:
        """Say whether the run stands where one can end, as no event marks the end of a stream."""
        if not self.messages:
            return self._has_progressed
        last_id, chunks = next(reversed(self.messages.items()))
        is_an_answer = _role(chunks[-1]) in _FROM_THE_MODEL and not _step(chunks).tool_calls
        return is_an_answer and last_id not in self._unfinished

    def add(self, event: StreamEvent) -> None:
        mode, _, subgraph = (event.name or "values").partition("|")
        data = event.data
        self.is_interrupted = self.is_interrupted or bool(member(data, "__interrupt__"))
        if error := data if mode == "error" else member(data, "__error__"):
            cause = text(member(error, "message")) or text(error) or "no cause given"
            self.fault = self.fault or Fault(cause, text(member(error, "error")) or "")
        elif mode in ("values", "updates"):
            for state in _updates(data) if mode == "updates" else objects(data):
                self._add_state(state, is_update=mode == "updates", is_top=not subgraph)
        elif mode == "messages":  # A message, and then its metadata.
            for message in list(objects(data))[:1]:
                self._add_message(message, is_partial=_role(message) == _CHUNK)
        elif mode in ("messages/partial", "messages/complete"):
            for message in objects(data):
                self._add_message(message, is_partial=mode == "messages/partial")
        elif mode == "events":
            if member(data, "event") == "on_chain_end" and not data.get("parent_ids"):
                for state in objects(member(data.get("data"), "output")):
                    self._add_state(state, is_update=False, is_top=True)
                self._has_progressed = True
        elif mode == "custom":
            self._has_progressed = True

    def _add_state(self, state: dict[str, Any], *, is_update: bool, is_top: bool) -> None:
        for position, message in enumerate(since_asked(_messages_in(state), self._asked)):
            key = text(message.get("id")) or (object() if is_update else f"#{position}")
            self._add_message(message, is_partial=False, key=key)
        if is_top:
            # The first whole state is the input.
            self._has_progressed = self._has_progressed or is_update or self.state is not UNSET
            self.state = (self.state or {}) | state

    def _add_message(self, message: _Message, *, is_partial: bool, key: object = None) -> None:
        key = key or text(message.get("id")) or _role(message)
        if _role(message) == _CHUNK:
            if key not in self.messages:
                self._unfinished.add(key)
            self.messages.setdefault(key, []).append(message)
        else:
            self.messages.pop(key, None)  # The graph's own order wins over that of the chunks.
            self.messages[key] = [message]
            self._unfinished.add(key)
        if not is_partial or _has_finished(message):
            self._unfinished.discard(key)


def _updates(data: Any) -> list[dict[str, Any]]:
    """List what each node returned."""
    by_node = data if isinstance(data, dict) else {}
    returned = (value for node, value in by_node.items() if not node.startswith("__"))
    return [update for value in returned for update in objects(value)]


def _messages_in(state: Any) -> list[_Message]:
    return list(objects(member(state, "messages")))


def _role(message: _Message) -> str | None:
    return text(message.get("role")) or text(message.get("type"))


def _has_finished(message: _Message) -> bool:
    details = message.get("response_metadata")
    has_reason = any(member(details, field) for field in _FINISH_REASONS)
    is_marked = message.get("chunk_position") == "last" or member(details, "status") == "completed"
    return has_reason or is_marked


def _steps(messages: list[list[_Message]]) -> list[ModelReply]:
    steps: list[ModelReply] = []
    for chunks in messages:
        if _role(chunks[-1]) in _FROM_THE_MODEL:
            steps.append(_step(chunks))
        elif _role(chunks[-1]) == "tool":
            for entry in read_messages(chunks, warns=False):
                if isinstance(entry, Returned):
                    add_result(steps, entry)
    return steps


def _step(chunks: list[_Message]) -> ModelReply:
    """Read one message of a model's. Its chunks are joined as those of OpenAI's chat are."""
    step = openai_chat.read_reply(StreamEvent({"choices": [{"delta": _delta(c)}]}) for c in chunks)
    if _role(chunks[-1]) != _CHUNK:
        step.entries += map(read_call, objects(chunks[-1].get("tool_calls")))
        step.entries += map(read_call, objects(chunks[-1].get("invalid_tool_calls")))
    for chunk in chunks:
        details = chunk.get("response_metadata")
        named = text(member(details, "model_name")) or text(member(details, "model"))
        step.model = named or step.model
    step.usage = _usage([chunk.get("usage_metadata") for chunk in chunks])
    return step


def _delta(chunk: _Message) -> dict[str, Any]:
    content = chunk.get("content")
    blocks = content if isinstance(content, list) else [content]
    texts = [
        message_text([block]) if member(block, "type") == "text" else text(block) or ""
        for block in blocks
    ]
    thoughts = [member(block, "thinking") or member(block, "reasoning") for block in blocks]
    thoughts.append(member(chunk.get("additional_kwargs"), "reasoning_content"))
    calls = [
        piece | {"arguments": piece.get("args")} for piece in objects(chunk.get("tool_call_chunks"))
    ]
    thinking = "".join(text(thought) or "" for thought in thoughts)
    return {"content": "".join(texts), "reasoning": thinking, "tool_calls": calls}


def _usage(given: list[Any]) -> Usage | None:
    """Add up the usage of a message's chunks, as LangChain does."""
    usages = [usage for usage in given if number(member(usage, "input_tokens")) is not None]
    if not usages:
        return None

    def total(*keys: str) -> int:
        return sum(count(usage, *keys) for usage in usages)

    return Usage(
        input_tokens=total("input_tokens"),
        output_tokens=total("output_tokens"),
        cached_input_tokens=total("input_token_details", "cache_read"),
        cache_creation_input_tokens=total("input_token_details", "cache_creation"),
        thinking_tokens=total("output_token_details", "reasoning"),
    )
