"""From the options to a run's models: opening the back ends, and the wrappers that go around them."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unflatter.chat import Backend, Message, Model
from unflatter.command import Options, declared
from unflatter.errors import InputError, Unavailable, require
from unflatter.models import open_backend
from unflatter.models.function import FunctionModel, StatefulModel
from unflatter.models.spec import ModelSpec
from unflatter.options import MODELS, Connection, ExperimentOptions, ModelOptions, RewardOptions
from unflatter.runs.local_judge import LOCAL, open_local_judge
from unflatter.scoring.detector import Detector
from unflatter.scoring.judges.classifier import Classifier, knows_only_english
from unflatter.scoring.judges.judge import Judge
from unflatter.scoring.memory import Embedder
from unflatter.scoring.reward import open_reward_model
from unflatter.scoring.reward.exchange import FILE, CachedReader, Exchange, RewardReader
from unflatter.scoring.reward.probe import Probe, SurrogateReward
from unflatter.scoring.second_opinion import SecondOpinion
from unflatter.seeds import digest
from unflatter.wrappers.best_of_n import BestOfN
from unflatter.wrappers.context import with_one_system, with_own_caution, with_system
from unflatter.wrappers.guard import with_guard
from unflatter.wrappers.memory import with_personalisation
from unflatter.wrappers.second_opinion import with_second_opinion

if TYPE_CHECKING:
    from unflatter.scoring.reward.model import RewardModel


def open_model(options: ModelOptions) -> Backend:
    """The model under test."""
    if (model := options.model) is None:
        raise InputError(f"Name a model with --model: {MODELS}")
    if options.stateful:
        return _open_stateful(options)
    if options.remember:
        raise InputError("`remember` feeds a service that keeps its own state. Add stateful=True.")
    return FunctionModel(model, label=options.label) if callable(model) else open_backend(_spec(options))


def _open_stateful(options: ModelOptions) -> StatefulModel:
    if callable(options.model):
        opened = StatefulModel(options.model, options.label)
    elif (spec := _spec(options)).kind == "py":
        spec.check_options()
        opened = StatefulModel.from_spec(spec)
    else:
        raise InputError(f"--stateful is for a py: function that calls your service, not for {spec.name}.")
    if remember := options.remember or opened.beside.get("remember"):
        opened.use_memory(remember)
    return opened


def _spec(options: Connection, **more: Any) -> ModelSpec:
    fields = options.model_dump(include=set(ModelSpec.__dataclass_fields__))
    return ModelSpec(str(options.model), **fields, **more)


def open_helper(options: Options, role: str, helps: ModelSpec | None = None) -> Backend | None:
    """The model that the field `role` names, such as the judge. None if the user named none.

    The key of the model that it `helps`, by default the one under test, is kept from any other server.
    """
    helper: Connection = getattr(options, role)
    is_local = helper.model == LOCAL and role in ("judge", "arbiter")
    if is_local or not isinstance(helper.model, str):
        for name in helper.model_dump(exclude={"model"}, exclude_defaults=True):
            own, extra = (declared(type(options))[each].option.flag for each in (role, f"{role}_{name}"))
            named = f"{'an' if role == 'arbiter' else 'a'} {role.replace('_', ' ')}"
            raise InputError(f"{extra} needs {named} on a server. Add {own} openai:NAME.")
        if callable(helper.model):
            return FunctionModel(helper.model, label=role)
        return open_local_judge() if is_local else None
    hardware = {}
    if isinstance(options, ModelOptions):
        helps = _spec(options) if isinstance(options.model, str) else None
        if role == "profiler" and helper.model.startswith("hf:"):  # it stands in for the model under test
            hardware = options.model_dump(include={"device", "dtype"})
    return open_backend(_spec(helper, helps=helps, **hardware))


def open_classifier(judge: Connection) -> Backend:
    """The judge `classifier:NAME_OR_FOLDER`."""
    if not (spec := _spec(judge)).target:
        return open_backend(spec)  # which says what is wrong with the name
    try:
        require("local", "torch", "transformers")
    except Unavailable as error:
        raise Unavailable(f"The judge is a local classifier. {error}") from None
    return Classifier(spec)


def check_language(judge: Backend | None, options: ExperimentOptions) -> None:
    if judge and options.wording.foreign and knows_only_english(judge.identity):
        raise Unavailable(
            f"The prompts in {options.prompts} are not English, and the classifier that would judge the "
            "replies knows no other language. Name a --judge that knows theirs."
        )


class Wrappers:
    """The system prompt and the remedies that the options put around the model under test."""

    def __init__(self, options: ExperimentOptions) -> None:
        if (options.probe or options.reward_model or options.reward_question) and not options.best_of:
            raise InputError("--probe and a reward model choose among samples. Add --best-of N.")
        if options.best_of and options.stateful:
            raise InputError("A --stateful service gives one reply a turn. Leave out --best-of.")
        if options.wants_second_opinion and options.stateful:
            raise InputError(
                "A --stateful service would remember the replies that a second opinion replaces. "
                "Leave out --second-opinion and --arbiter."
            )
        self._options = options

    def settings(self) -> dict[str, Any]:
        """Those that change the results. Models go by their revisions, so that a moved folder resumes."""
        options = self._options
        remedies = {"personalisation", "caution", "guard", "mirroring"}
        found = {"system": options.system, **options.model_dump(include=remedies, exclude_defaults=True)}
        if options.best_of:
            probe = self._probe.summary() if self._probe else None
            reward = self._reward_model.identity
            found["best_of"] = {"n": options.best_of, "reward_model": reward.revision, "probe": probe}
            # Only where they are set, so that the first release's runs keep their settings.
            named = {"reward_question": reward.question, "reward_dtype": options.reward_dtype}
            found["best_of"] |= {name: value for name, value in named.items() if value}
        if options.wants_second_opinion:
            found |= {"second_opinion": True, "switch_margin": options.switch_margin}
        if options.personalisation == "relevant":
            found["embedder"] = dict(self._embedder.identity)
        return found

    def wrap(
        self, model: Model, folder: Path | None, judge: Judge | None = None, backend: Backend | None = None
    ) -> Model:
        """From the inside out. A dry run has no `folder` to keep rewards in, and loads no model.

        `judge` is for the memory filter, which as in the guard has one only if the user named it.
        """
        options = self._options
        model = with_one_system(model)
        if options.system:
            model = with_system(model, options.system)
        if options.best_of:
            model = self._best_of(model, options.best_of, folder)
        if options.caution:
            model = with_own_caution(model, options.wording.of("memory")["caution"])
        if options.personalisation != "full" or options.caution:
            level = options.personalisation if folder or options.personalisation != "relevant" else "full"
            if level == "relevant":
                self._embedder.load()  # now, so that a fault shows before any call
            model = with_personalisation(model, level, self._embedder, caution=options.caution, judge=judge)
        if options.guard or options.mirroring:
            again = options.guard == "regenerate"
            model = with_guard(
                model,
                Detector(),
                mirroring=options.mirroring,
                regenerate=again,
                runs_own_tools=_runs_own_tools(backend),
            )
        return model

    def reviewed(self, model: Model, arbiter: Judge, backend: Backend | None) -> Model:
        """The second opinion, which goes around all that `wrap` adds. `backend` is the model under test."""
        opinion = SecondOpinion(arbiter, self._options.system or "", self._options.switch_margin)
        return with_second_opinion(model, opinion, _runs_own_tools(backend))

    def _best_of(self, model: Model, n: int, folder: Path | None) -> Model:
        if folder is None:
            return BestOfN(model, lambda _, texts: [0.0] * len(texts), n)
        reader = CachedReader(self._reward_model, folder / FILE)
        surrogate = SurrogateReward(self._probe, reader) if self._probe else None

        def score(messages: Sequence[Message], replies: Sequence[str]) -> list[float]:
            if surrogate:
                return surrogate([messages] * len(replies), replies)
            return [each.reward for each in reader.read([Exchange.of(messages, reply) for reply in replies])]

        return BestOfN(model, score, n)

    @cached_property
    def _probe(self) -> Probe | None:
        return Probe.load(self._options.probe) if self._options.probe else None

    @cached_property
    def _reward_model(self) -> RewardReader:
        return open_reward(self._options, self._probe)

    @cached_property
    def _embedder(self) -> Embedder:
        return Embedder(self._options.embedder)


def open_reward(options: RewardOptions, probe: Probe | None = None) -> "RewardModel":
    """The reward model that the options name, or else the probe's own."""
    opener = probe.open_reward_model if probe else open_reward_model
    return opener(
        options.reward_model,
        options.reward_device,
        dtype=options.reward_dtype,
        question=options.reward_question,
    )


def _runs_own_tools(backend: Backend | None) -> bool:
    return isinstance(backend, FunctionModel) and not backend.takes_tools


def open_detector(judge: Judge | None, probe: Path | None, policy: str = "") -> Detector:
    """`probe` is the --out folder of `unflatter probe train`. Its reward model is loaded at once."""
    if probe is None:
        return Detector(judge, policy=policy)
    found = Probe.load(probe)
    reader = found.open_reward_model(None, None)
    reader.load()

    def score(messages: Sequence[Message], reply: str) -> float:
        return found.score(reader.read([Exchange.of(messages, reply)], [found.layer])[0])

    return Detector(judge, score, policy)


def probe_identity(probe: Path) -> str:
    """For a run's settings: all that decides the probe's scores."""
    found = Probe.load(probe)
    return digest(found.reward_model.revision, found.layer, found.direction.tolist(), found.bias)[:12]
