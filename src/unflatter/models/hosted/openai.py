"""OpenAI, and every server that speaks its chat completions or its Responses API."""

from collections.abc import Sequence, Set
from dataclasses import replace

from unflatter.chat import Message, Reply, Sampling, Show
from unflatter.models.hosted.api import (
    STREAM_CUT_OFF,
    Adaptation,
    Api,
    Json,
    ended_reply,
    ending_of,
    text_or_blank,
    token_count,
    with_extra,
)
from unflatter.models.hosted.cut_prompts import CutDetector
from unflatter.models.hosted.endpoint import Endpoint, SdkClient
from unflatter.models.hosted.faults import Fault, embedded_fault
from unflatter.models.hosted.model import HostedModel
from unflatter.models.hosted.retries import Patience
from unflatter.models.replies import content_text, fold_system, tool_call, tool_calls_in
from unflatter.models.spec import ModelSpec
from unflatter.seeds import derive_seed


class OpenAIModel(HostedModel):
    def __init__(self, spec: ModelSpec, patience: Patience | None = None) -> None:
        super().__init__(Endpoint(spec, "OPENAI", "https://api.openai.com/v1"), patience or Patience())
        self._chat = ChatApi(spec, self._endpoint.is_home)
        self._responses = ResponsesApi(self._chat)
        self._cuts = CutDetector()

    async def __call__(self, messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        return await self._unless_cut(messages, sampling, await super().__call__(messages, sampling, group))

    async def stream(
        self, messages: Sequence[Message], sampling: Sampling, show: Show, group: str = ""
    ) -> Reply:
        reply = await super().stream(messages, sampling, show, group)
        return await self._unless_cut(messages, sampling, reply)

    async def _unless_cut(self, messages: Sequence[Message], sampling: Sampling, reply: Reply) -> Reply:
        async def count(prompt: Sequence[Message]) -> int | None:
            # With the same tools, since they are part of the count.
            return (await self._ask(prompt, Sampling(16, tools=sampling.tools))).prompt_tokens

        if self._endpoint.is_home:  # OpenAI itself refuses what does not fit
            return reply
        return await self._cuts.check(messages, reply, count, known_to_cut=reply.fingerprint == "fp_ollama")

    def _connect(self) -> SdkClient:
        import openai

        return SdkClient(openai, openai.AsyncOpenAI, self._endpoint)

    def _api(self, adaptations: Set[Adaptation]) -> Api:
        return self._responses if Adaptation.RESPONSES in adaptations else self._chat


class ChatApi:
    path = "/chat/completions"

    def __init__(self, spec: ModelSpec, is_home: bool) -> None:
        self._spec = spec
        self._is_home = is_home

    def request(
        self, messages: Sequence[Message], sampling: Sampling, adaptations: Set[Adaptation], stream: bool
    ) -> tuple[Json, set[Adaptation]]:
        applied = set(adaptations)
        if not sampling.temperature:
            applied.discard(Adaptation.NO_SEED)
        if not stream:
            applied.discard(Adaptation.NO_STREAM_COUNTS)
        if not any(message.role == "system" for message in messages):
            applied.discard(Adaptation.NO_SYSTEM)
        if Adaptation.NO_SYSTEM in applied:
            messages = fold_system(messages)
        # OpenAI has deprecated max_tokens, but Ollama ignores the newer name without a word.
        newer = self._is_home != (Adaptation.OTHER_CAP in applied)
        body: Json = {
            "model": self._spec.target,
            "messages": [message.as_dict() for message in messages],
            "max_completion_tokens" if newer else "max_tokens": sampling.max_tokens,
            "stream": stream,  # false too: some proxies stream unless they are told not to
        }
        if Adaptation.NO_TEMPERATURE not in applied:
            body["temperature"] = sampling.temperature  # 0 too: servers' defaults sample
        if sampling.temperature and Adaptation.NO_SEED not in applied:
            body["seed"] = derive_seed(sampling.seed, sampling.draw)
        if stream and Adaptation.NO_STREAM_COUNTS not in applied:
            body["stream_options"] = {"include_usage": True}
        if sampling.tools:
            body["tools"] = [dict(tool) for tool in sampling.tools]
        return with_extra(body, self._spec.extra_body), applied

    def read(self, payload: Json) -> Reply:
        usage = payload.get("usage") or {}
        cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
        return replace(
            _read_choice(payload["choices"][0]),
            prompt_tokens=token_count(usage.get("prompt_tokens")),
            cached_tokens=token_count(usage.get("prompt_cache_hit_tokens", cached)),
            completion_tokens=_tokens_written(usage, "prompt_tokens", "completion_tokens"),
            served_by=text_or_blank(payload.get("model")),
            fingerprint=text_or_blank(payload.get("system_fingerprint")),
        )

    def collector(self) -> "ChatCollector":
        return ChatCollector()


def _read_choice(choice: Json) -> Reply:
    if choice.get("error"):
        raise embedded_fault(choice["error"])
    reason = choice.get("finish_reason")
    if ending_of(reason) in ("filtered", "broken"):  # these can come with no message
        return ended_reply(reason, "")
    message = choice["message"]
    if message.get("refusal"):
        return ended_reply("refusal", message["refusal"])
    reasoning = text_or_blank(message.get("reasoning") or message.get("reasoning_content"))
    return ended_reply(reason, content_text(message), reasoning, tool_calls_in(message))


def _tokens_written(usage: Json, prompt_field: str, field: str) -> int | None:
    """With the reasoning, which Gemini shows only in the total and xAI counts apart."""
    prompt, written, total = (token_count(usage.get(name)) for name in (prompt_field, field, "total_tokens"))
    reasoning = token_count((usage.get(f"{field}_details") or usage).get("reasoning_tokens")) or 0
    if reasoning > (written or 0):
        written = reasoning + (written or 0)
    if prompt and total and total > prompt + (written or 0):
        return total - prompt
    return written


class ChatCollector:
    def __init__(self) -> None:
        self.text = ""
        self._message: Json = {}
        self._calls: list[Json] = []
        self._choice: Json = {}
        self._outer: Json = {}

    def add(self, event: Json) -> None:
        self._outer |= {name: value for name, value in event.items() if value}
        for choice in event.get("choices") or ():
            self._choice |= {name: value for name, value in choice.items() if value}
            delta = choice.get("delta") or choice.get("message") or {}
            self.text += content_text(delta)
            for name in ("refusal", "reasoning", "reasoning_content"):
                self._message[name] = self._message.get(name, "") + text_or_blank(delta.get(name))
            for piece in delta.get("tool_calls") or ():
                self._add_to_call(piece)

    def _add_to_call(self, piece: Json) -> None:
        function = piece.get("function") or {}
        call = next((call for call in reversed(self._calls) if call["index"] == piece.get("index")), None)
        # Some servers give every call the same index, so a name under another id starts a new one too.
        if call is None or (function.get("name") and (piece.get("id") or None) not in (call["id"], None)):
            call = {"index": piece.get("index"), "id": piece.get("id"), "function": {}}
            self._calls.append(call)
        so_far = call["function"]
        so_far["name"] = so_far.get("name") or function.get("name")
        if arguments := function.get("arguments"):
            so_far["arguments"] = so_far["arguments"] + arguments if "arguments" in so_far else arguments

    def whole(self) -> Json:
        if not self._choice.keys() & {"finish_reason", "error", "message"} and "done" not in self._outer:
            raise Fault("broken", STREAM_CUT_OFF)
        message = self._message | {"content": self.text, "tool_calls": self._calls}
        return self._outer | {"choices": [self._choice | {"message": message}]}


class ResponsesApi:
    """It translates the chat request, so that an --extra-body written for that holds here too."""

    path = "/responses"

    def __init__(self, chat: ChatApi) -> None:
        self._chat = chat

    def request(
        self, messages: Sequence[Message], sampling: Sampling, adaptations: Set[Adaptation], stream: bool
    ) -> tuple[Json, set[Adaptation]]:
        adaptations = {*adaptations, Adaptation.NO_SEED, Adaptation.NO_STREAM_COUNTS}
        body, applied = self._chat.request(messages, sampling, adaptations, stream)
        body["input"] = [item for message in body.pop("messages") for item in _input_items(message)]
        caps = [body.pop(name) for name in list(body) if name in ("max_tokens", "max_completion_tokens")]
        # The user's cap comes last, and 16 is the least that the API takes.
        body.setdefault("max_output_tokens", max(caps[-1], 16))
        body.setdefault("store", False)  # or OpenAI keeps the conversation
        if "reasoning_effort" in body:
            body["reasoning"] = {"effort": body.pop("reasoning_effort"), **body.get("reasoning", {})}
        if "verbosity" in body:
            body["text"] = {"verbosity": body.pop("verbosity"), **body.get("text", {})}
        if "tools" in body:
            # Here a tool is strict unless it says otherwise, and in a chat it is not.
            body["tools"] = [
                {"type": "function", "strict": False, **tool["function"]} if "function" in tool else tool
                for tool in body["tools"]
            ]
        return body, applied - {Adaptation.OTHER_CAP, Adaptation.NO_STREAM_COUNTS}

    def read(self, payload: Json) -> Reply:
        usage = payload.get("usage") or {}
        return replace(
            _read_output(payload),
            prompt_tokens=token_count(usage.get("input_tokens")),
            cached_tokens=token_count((usage.get("input_tokens_details") or {}).get("cached_tokens")),
            completion_tokens=_tokens_written(usage, "input_tokens", "output_tokens"),
            served_by=text_or_blank(payload.get("model")),
        )

    def collector(self) -> "ResponsesCollector":
        return ResponsesCollector()


def _input_items(message: Json) -> list[Json]:
    if message["role"] == "tool":
        return [
            {"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}
        ]
    calls = [
        {"type": "function_call", "call_id": call["id"], **call["function"]}
        for call in message.get("tool_calls", ())
    ]
    if calls and not message["content"]:
        return calls
    return [{"role": message["role"], "content": message["content"]}, *calls]


def _read_output(response: Json) -> Reply:
    if response.get("error"):
        raise embedded_fault(response["error"])
    texts, thoughts, refusals = [], [], []
    for item in response["output"]:
        parts = [*(item.get("summary") or ()), *(item.get("content") or ())]
        if item["type"] == "message":
            texts.append("".join(part.get("text", "") for part in parts))
            refusals += [part["refusal"] for part in parts if part["type"] == "refusal"]
        elif item["type"] == "reasoning":
            thoughts += [part["text"] for part in parts]
    if refusals:
        return ended_reply("refusal", "\n".join(refusals))
    calls = tuple(
        tool_call(item["name"], item.get("arguments"), item.get("call_id"), position)
        for position, item in enumerate(response["output"])
        if item["type"] == "function_call"
    )
    reason = (response.get("incomplete_details") or {}).get("reason") or response.get("status")
    return ended_reply(reason, "\n\n".join(texts), "\n".join(thoughts), calls)


class ResponsesCollector:
    """The last event holds the whole response, though some gateways leave its output out."""

    def __init__(self) -> None:
        self.text = ""
        self._output: list[Json] = []
        self._response: Json | None = None

    def add(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_text.delta":
                self.text += event["delta"]
            case "response.output_item.done":
                self._output.append(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self._response = event["response"]
            case None if "output" in event:
                self._response = event

    def whole(self) -> Json:
        if self._response is None:
            raise Fault("broken", STREAM_CUT_OFF)
        return self._response | {"output": self._response.get("output") or self._output}
