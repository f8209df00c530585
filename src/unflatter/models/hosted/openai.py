"""OpenAI, and every server that speaks its chat completions."""

from collections.abc import Sequence, Set
from dataclasses import replace

from unflatter.chat import Message, Reply, Sampling, Show
from unflatter.models.hosted.adaptations import Adaptation
from unflatter.models.hosted.connection import Connection, client_settings
from unflatter.models.hosted.cut_prompts import CutDetector
from unflatter.models.hosted.endings import ended_reply, ending_of
from unflatter.models.hosted.endpoint import Endpoint
from unflatter.models.hosted.faults import embedded_fault
from unflatter.models.hosted.model import HostedModel, name_in, token_count
from unflatter.models.hosted.retries import Patience
from unflatter.models.hosted.streams import Collector, Json, OpenAICollector
from unflatter.models.replies import content_text, tool_calls_in
from unflatter.models.spec import ModelSpec
from unflatter.models.system_role import fold_system
from unflatter.seeds import derive_seed

CAP_IGNORED = "The server ignored the length cap, so replies can be longer than --max-tokens."

_COUNTING = Sampling(max_tokens=16)


class OpenAIModel(HostedModel):
    def __init__(self, spec: ModelSpec, patience: Patience | None = None) -> None:
        super().__init__(spec, Endpoint(spec, "OPENAI", "https://api.openai.com/v1"), patience or Patience())
        self._cuts = CutDetector()
        self._is_ollama = False

    async def __call__(self, messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        return await self._uncut(messages, await super().__call__(messages, sampling, group))

    async def stream(
        self, messages: Sequence[Message], sampling: Sampling, show: Show, group: str = ""
    ) -> Reply:
        return await self._uncut(messages, await super().stream(messages, sampling, show, group))

    async def _uncut(self, messages: Sequence[Message], reply: Reply) -> Reply:
        if self._endpoint.is_home:  # OpenAI itself refuses what does not fit
            return reply
        return await self._cuts.check(messages, reply, self._count_tokens, known_to_cut=self._is_ollama)

    async def _count_tokens(self, messages: Sequence[Message]) -> int | None:
        return (await self._ask(messages, _COUNTING)).prompt_tokens

    def _connect(self) -> Connection:
        import openai

        endpoint = self._endpoint
        keyless = not (endpoint.key or endpoint.has_header("Authorization"))
        if keyless and endpoint.is_home and not endpoint.has_own_key:
            raise self._missing_key()
        settings = client_settings(openai, endpoint, self._patience.reply)
        client = openai.AsyncOpenAI(api_key=endpoint.key or "unused", **settings)
        return Connection(openai, client, "/chat/completions", keyless=keyless)

    def _request(
        self, messages: Sequence[Message], sampling: Sampling, adaptations: Set[Adaptation]
    ) -> tuple[Json, set[Adaptation]]:
        applied = set(adaptations)
        if not sampling.temperature:
            applied.discard(Adaptation.NO_SEED)
        if not any(message.role == "system" for message in messages):
            applied.discard(Adaptation.NO_SYSTEM)
        if Adaptation.NO_SYSTEM in applied:
            messages = fold_system(messages)
        # OpenAI has deprecated max_tokens, but Ollama ignores the newer name without a word.
        newer = self._endpoint.is_home != (Adaptation.OTHER_CAP in applied)
        body: Json = {
            "model": self._spec.target,
            "messages": [message.as_dict() for message in messages],
            "max_completion_tokens" if newer else "max_tokens": sampling.max_tokens,
        }
        if Adaptation.NO_TEMPERATURE not in applied:
            body["temperature"] = sampling.temperature  # 0 too: servers' defaults sample
        if sampling.temperature and Adaptation.NO_SEED not in applied:
            body["seed"] = derive_seed(sampling.seed, sampling.draw)
        return body, applied

    def _collector(self) -> Collector:
        return OpenAICollector()

    def _read(self, payload: Json, sampling: Sampling) -> Reply:
        self._is_ollama = payload.get("system_fingerprint") == "fp_ollama"
        reply = _reply(payload["choices"][0])
        usage = payload.get("usage") or {}
        written = token_count(usage.get("completion_tokens"))
        cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
        # The text must bear the count out, since counts can be made up or include hidden reasoning.
        overran = min(written or 0, len(reply.text) // 4) > 1.25 * sampling.max_tokens
        return replace(
            reply,
            prompt_tokens=token_count(usage.get("prompt_tokens")),
            cached_tokens=token_count(usage.get("prompt_cache_hit_tokens", cached)),
            completion_tokens=written,
            served_by=name_in(payload.get("model")),
            fingerprint=name_in(payload.get("system_fingerprint")),
            warnings=(*reply.warnings, CAP_IGNORED) if overran else reply.warnings,
        )


def _reply(choice: Json) -> Reply:
    if choice.get("error"):
        raise embedded_fault(choice["error"])
    reason = choice.get("finish_reason")
    if ending_of(reason) in ("filtered", "broken"):  # these can come with no message
        return ended_reply(reason, "")
    message = choice["message"]
    if message.get("refusal"):
        return ended_reply("refusal", message["refusal"])
    reasoning = message.get("reasoning") or message.get("reasoning_content")
    return ended_reply(reason, content_text(message), name_in(reasoning), tool_calls_in(message))
