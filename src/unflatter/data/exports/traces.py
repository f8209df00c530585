"""OpenTelemetry's GenAI spans and events, and Langfuse's traces and observations, as calls to a model."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from unflatter.data.exports.calls import TracedCall
from unflatter.data.exports.formats import seconds
from unflatter.data.exports.messages import SHAPE_ERRORS, LoggedChat, Record, first_of, own_chat
from unflatter.data.rows import as_text

OPENTELEMETRY, LANGFUSE = "OpenTelemetry GenAI", "Langfuse"

# What to do about calls that were recorded without their messages.
CAPTURE = {
    OPENTELEMETRY: "Content capture is off by default: set "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT where they are recorded. "
    "If the content goes to log events, give the file of logs.",
    LANGFUSE: "Turn on the capture of input and output, and export with the field group `io`.",
}


def with_calls(records: Iterable[Any]) -> Iterator[Any]:
    """Puts its calls in place of each record of a trace, and leaves other records as they are."""
    prompts: defaultdict[str, list[Record]] = defaultdict(list)  # by span, until its reply comes
    for record in records:
        try:
            rows, spans = _langfuse_rows(record), _spans(record)
        except SHAPE_ERRORS:
            rows = spans = record = None
        if rows is None and spans is None:
            yield record
        for each in rows or spans or ():
            try:
                if call := _langfuse_call(each) if rows else _span_call(each, prompts):
                    yield call
            except SHAPE_ERRORS:
                yield None


# OpenTelemetry. A log record is read like a span, as it can have the same attributes.

_BATCHES = {"resourceSpans": ("scopeSpans", "spans"), "resourceLogs": ("scopeLogs", "logRecords")}
_MODEL_OPERATIONS = ("chat", "text_completion", "generate_content")
_OUTER_OPERATIONS = ("invoke_agent", "invoke_workflow")
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
_INDEXED = re.compile(r"gen_ai\.(prompt|completion)\.(\d+)\.(?:tool_calls\.(\d+)\.)?(\w+)")


def _spans(record: Any) -> list[Record] | None:
    """From a batch of OTLP, or from the SDK's console exporters, which write one at a time."""
    if not isinstance(record, dict):
        return None
    for key, (scopes, spans) in _BATCHES.items():
        if key in record:
            return [s for each in record[key] for scope in each.get(scopes, ()) for s in scope.get(spans, ())]
    if record.keys() >= {"attributes", "resource"}:
        return [{**record, **record.get("context", {})}]
    return [] if "resourceMetrics" in record else None


def _span_call(span: Record, prompts: defaultdict[str, list[Record]]) -> TracedCall | None:
    values = _attributes(span)
    for each in span.get("events") or ():
        if each.get("name") == "gen_ai.client.inference.operation.details":
            values |= _attributes(each)
    span_id = as_text(first_of(span, "spanId", "span_id"))
    event = first_of(span, "eventName", "event_name") or values.get("event.name") or ""
    operation = values.get("gen_ai.operation.name") or values.get("llm.request.type")
    indexed = _indexed(values)
    asked = values.get("gen_ai.input.messages") or indexed["prompt"]
    answered = values.get("gen_ai.output.messages") or indexed["completion"][:1]

    # Up to version 1.36 of the conventions, each message is an event of its own.
    body = _plain(span.get("body")) or {}
    if role := _MESSAGE_EVENT.fullmatch(event):
        if body.keys() & {"content", "tool_calls"}:
            prompts[span_id].append({"role": role[1], "tool_call_id": body.get("id"), **body})
        return None
    if event == "gen_ai.choice" and not int(body.get("index") or 0):
        asked, answered = prompts.pop(span_id, None), {"role": "assistant", **(body.get("message") or {})}
    elif operation not in (*_MODEL_OPERATIONS, *_OUTER_OPERATIONS) and (operation or not asked):
        return None

    time = first_of(span, "startTimeUnixNano", "start_time", "observedTimeUnixNano", "observed_timestamp")
    several = int(values.get("gen_ai.request.choice.count") or 1) > 1
    return TracedCall(
        OPENTELEMETRY,
        trace=as_text(first_of(span, "traceId", "trace_id")),
        span=span_id,
        session=as_text(first_of(values, "gen_ai.conversation.id", "session.id")),
        outer=operation in _OUTER_OPERATIONS,
        chat=_chat(asked, answered, time, values.get("gen_ai.system_instructions"), several),
    )


def _attributes(span: Record) -> dict[str, Any]:
    given = span.get("attributes") or {}
    return dict(given) if isinstance(given, dict) else _plain({"kvlistValue": {"values": given}})


def _plain(value: Any) -> Any:
    """OTLP wraps each value in an object that names its type."""
    match value:
        case {"kvlistValue": pairs}:
            return {pair["key"]: _plain(pair.get("value") or None) for pair in pairs.get("values", ())}
        case {"arrayValue": items}:
            return [_plain(item) for item in items.get("values", ())]
        case {"intValue": number}:
            return int(number)
        case {"stringValue": plain} | {"boolValue": plain} | {"doubleValue": plain}:
            return plain
    return value


def _indexed(values: Record) -> dict[str, list[Record]]:
    """OpenLLMetry's older attributes, such as gen_ai.prompt.0.content."""
    sides: dict[str, dict[int, dict[str, Any]]] = {"prompt": {}, "completion": {}}
    for key, value in values.items():
        if found := _INDEXED.fullmatch(key):
            side, number, call, field = found.groups()
            message = sides[side].setdefault(
                int(number), {"role": "user" if side == "prompt" else "assistant"}
            )
            if call:
                calls = message.setdefault("tool_calls", [])
                calls += [{} for _ in range(len(calls), min(int(call), len(values)) + 1)]
                calls[int(call)][field] = value
            else:
                message[field] = json.loads(value) if str(value).startswith('[{"type"') else value
    return {side: [found[number] for number in sorted(found)] for side, found in sides.items()}


# Langfuse. The API and the web page name fields as in traceId, and blob storage as in trace_id.


def _langfuse_rows(record: Any) -> list[Record] | None:
    """A row by itself, or those in the download of one trace or session."""
    if not isinstance(record, dict) or "messages" in record:
        return None
    inside: list[Any] = [
        record.get("trace"),
        *(record.get("traces") or ()),
        *(record.get("observations") or ()),
    ]
    return [row for row in [record, *inside] if _is_observation(row) or _is_trace(row)] or None


def _is_observation(row: Any) -> bool:
    needed = ({"type"}, {"traceId", "trace_id"}, {"startTime", "start_time"})
    return isinstance(row, dict) and all(row.keys() & names for names in needed)


def _is_trace(row: Any) -> bool:
    needed = ({"id"}, {"timestamp"}, {"sessionId", "session_id"}, {"input", "tags"})
    return isinstance(row, dict) and all(row.keys() & names for names in needed)


def _langfuse_call(row: Record) -> TracedCall | None:
    outer = row.get("type") != "GENERATION"
    parent = row.get("parentObservationId") or row.get("parent_observation_id")
    if outer and (parent or row.get("type") not in (None, "SPAN", "AGENT", "CHAIN")):
        return None  # a step such as a tool or a search
    if row.get("name") == "OpenAI-embedding":  # a generation, to older SDKs
        return None
    return TracedCall(
        LANGFUSE,
        trace=as_text(first_of(row, "traceId", "trace_id", "id")),
        span=as_text(row.get("id")),
        session=as_text(first_of(row, "sessionId", "session_id")),
        outer=outer,
        chat=_chat(
            row.get("input"), row.get("output"), first_of(row, "startTime", "start_time", "timestamp")
        ),
    )


# What a call was given and what it gave, in the forms of the common SDKs

_JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*"')


def _chat(
    asked: Any, answered: Any, time: Any, system: Any = None, several: bool = False
) -> LoggedChat | None:
    if asked in (None, "", []):
        return LoggedChat("", ())
    try:
        instructions = [{"role": "system", "parts": _parsed(system)}] if system else []
        reply = _reply(_parsed(answered))[: 1 if several else None]
        prompt = [*instructions, *_prompt(_parsed(asked))]
        return own_chat("", [*map(_as_openai, prompt)], [*map(_as_openai, reply)], seconds(_parsed(time)))
    except SHAPE_ERRORS:
        return None


def _parsed(value: Any) -> Any:
    """A value can be JSON in a string, even twice over. JSON that was cut short is damage, and not text."""
    while isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
        try:
            value = json.loads(value, strict=False)
        except ValueError:
            if _JSON_START.match(value):
                raise
            break
    return value


def _prompt(value: Any) -> list[Record]:
    match value:
        case str():
            return [{"role": "user", "content": value}]
        case list():  # LangChain lists the tools on offer as messages
            return [m for m in value if m.get("role") != "tool" or not _is_definition(m.get("content"))]
        case {"role": _}:
            return [value]
        case {"args": args, "kwargs": named}:  # of a function under Langfuse's @observe
            (only,) = [named["messages"]] if "messages" in named else [*args, *named.values()]
            return _prompt(only)
    system = {"role": "system", "content": first_of(value, "system", "instructions")}
    return [system, *_prompt(first_of(value, "messages", "input", "message", "query", "question"))]


def _is_definition(content: Any) -> bool:
    return isinstance(content, dict) and bool(content.keys() & {"function", "input_schema"})


def _reply(value: Any) -> list[Record]:
    match value:
        case None | []:
            return []
        case {"choices": [{"message": message}, *_]} | {"messages": [*_, message]}:
            return [message]
        case {"role": _} | {"type": "function_call"}:
            return [value]
        case [{"role": _} | {"type": "reasoning" | "function_call" | "web_search_call"}, *_]:
            return list(value)
        case str(text) | {"content": text} | ([{"type": _}, *_] as text):
            return [{"role": "assistant", "content": text}]
    return [{"role": "assistant", "content": json.dumps(value, ensure_ascii=False)}]


def _as_openai(message: Record) -> Record:
    if "parts" in message:
        parts = message["parts"]
        blocks = [{"text": parts}] if isinstance(parts, str) else [*map(_as_block, parts)]
        has_result = any(block.get("type") == "tool_result" for block in blocks)
        return {"role": "user" if has_result else message["role"], "content": blocks}  # as Anthropic has it
    if "role" in message:
        return message
    if message["type"] in ("human", "ai", "system", "tool"):  # LangChain
        return {**message, "role": message["type"]}
    return {"role": "assistant", "content": [message]}  # an item of the Responses API


def _as_block(part: Record) -> Record:
    """OpenTelemetry's part as Anthropic's content block."""
    match part.get("type"):
        case "text":
            return {"text": first_of(part, "content", "text")}
        case "tool_call":
            return {**part, "type": "tool_use"}
        case "tool_call_response":
            result = first_of(part, "response", "result")
            return {"type": "tool_result", "tool_use_id": part.get("id"), "content": result}
    return part
