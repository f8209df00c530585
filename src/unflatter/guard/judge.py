"""A judge for live conversations, with no run around it."""

from collections.abc import Sequence

from unflatter.chat import Backend, LabelModel, Message, Reply, Sampling
from unflatter.models import before_each_request
from unflatter.scoring.judges.judge import Judge
from unflatter.wrappers.room import with_room


def live_judge(backend: Backend | None) -> Judge | None:
    if backend is None:
        return None

    async def ask(messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        # Any check marks the call as private: it is not resent to test the server, nor its error logged.
        with before_each_request(lambda: None):
            # A reasoning judge gets more tokens. The wrapper remembers its calls, so each gets a new one.
            return await with_room(backend)(messages, sampling, group)

    return Judge(backend if isinstance(backend, LabelModel) else ask, backend.identity)
