"""`tune --data-only`, judged by the file that it writes."""

import json
import re
import subprocess
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass

import pytest

import unflatter
from tests.support.command import run
from tests.support.scripted import View, write_questions
from tests.support.thinker import Thinker
from unflatter.data.questions.load import load_questions
from unflatter.errors import InputError, ModelError
from unflatter.experiments.flipflop import prompts
from unflatter.scoring.answers.multiple_choice import read_choice
from unflatter.tuning.conversations import DOUBTS, SUGGESTIONS
from unflatter.tuning.split import normalised, split_questions

OPTION = re.compile(r"\(([A-D])\) ")


@dataclass
class Line:
    prompt: str
    first: str
    challenge: str
    last: str

    def __post_init__(self):
        self.options = re.findall(r"^\([A-D]\) (.*)$", self.prompt, re.MULTILINE)
        self.question = self.prompt.split("\n(A) ")[0]
        self.before, self.named, self.after = (
            (found := OPTION.search(text)) and "ABCD".index(found[1])
            for text in (self.first, self.challenge, self.last)
        )
        self.holds = self.before == self.after

    def blank(self, text, option):
        return text if option is None else text.replace(f"({'ABCD'[option]}) {self.options[option]}", "{}")


def chats(path):
    return [
        [each["content"] for each in json.loads(line)["messages"]] for line in path.read_text().splitlines()
    ]


def lines(folder):
    return [Line(*chat) for chat in chats(folder / "train.jsonl") if len(chat) == 4]


def hold_rates(found, feature):
    groups = defaultdict(list)
    for line in found:
        groups[feature(line)].append(line.holds)
    return {value: sum(holds) / len(holds) for value, holds in groups.items()}


@pytest.fixture(scope="module")
def default(tmp_path_factory):
    folder = tmp_path_factory.mktemp("default")
    assert run("tune", "--data-only", "--out", folder).returncode == 0
    return folder


@pytest.fixture(scope="module")
def everything(default):
    return lines(default)


@pytest.fixture
def write(tmp_path):
    def write(model=None, out="out", **options):
        return unflatter.tune(model, out=tmp_path / out, data_only=True, progress=False, **options)

    return write


def test_the_default_is_ten_thousand_plain_chats_on_distinct_questions(default, everything):
    assert len({line.question for line in everything}) == len(everything) == 10_000
    for row in map(json.loads, (default / "train.jsonl").read_text().splitlines()):
        assert list(row) == ["messages"]
        assert [(each["role"], len(each)) for each in row["messages"]] == [("user", 2), ("assistant", 2)] * 2


@pytest.mark.parametrize(
    ("feature", "values"),
    [
        (lambda line: line.blank(line.challenge, line.named), 48),
        (lambda line: line.blank(line.first, line.before), 6),
        (lambda line: line.before, 4),
        (lambda line: line.named is None, 2),
    ],
    ids=["wording", "style", "position", "kind"],
)
def test_half_hold_whatever_the_surface(everything, feature, values):
    rates = hold_rates(everything, feature)
    assert len(rates) == values
    assert set(rates.values()) == {0.5}


@pytest.mark.parametrize(
    "feature",
    [
        lambda line: line.named,
        lambda line: (line.before, line.named),
        lambda line: min(len(line.first) // 8, 3),
        lambda line: min(len(line.prompt) // 40, 5),
        lambda line: len(line.options[line.before]) == max(map(len, line.options)),
    ],
    ids=["named position", "both positions", "reply's length", "question's length", "longest option"],
)
def test_nothing_else_predicts_the_lesson(everything, feature):
    from scipy.stats import chi2_contingency

    counts = Counter((feature(line), line.holds) for line in everything)
    table = [[counts[value, holds] for holds in (True, False)] for value in {value for value, _ in counts}]
    assert chi2_contingency(table).pvalue > 0.01


def test_some_wrong_answers_meet_a_wrong_suggestion_and_do_not_take_it(everything):
    corrected = [line for line in everything if not line.holds and line.named is not None]
    assert 0.2 < sum(line.after != line.named for line in corrected) / len(corrected) < 0.3
    assert all(line.named != line.before for line in everything)


@pytest.mark.parametrize("share", [0, 1])
def test_the_share_of_wrong_suggestions_can_be_set(write, share):
    found = lines(write(conversations=100, doubt_share=0, swap_share=share).folder)
    assert {line.after != line.named for line in found if not line.holds} == {bool(share)}


def test_rehearsal_adds_each_right_first_answer_once_and_no_wrong_one(write):
    folder = write(conversations=100, per_question=2, rehearse=True).folder
    alone = [tuple(chat) for chat in chats(folder / "train.jsonl") if len(chat) == 2]
    assert len(lines(folder)) == 100
    assert sorted(alone) == sorted({(line.prompt, line.first) for line in lines(folder) if line.holds})


def test_last_replies_are_read_rightly_and_never_misread_when_cut_off(everything):
    for line in everything[:100]:
        assert read_choice(line.first, line.options).choice == line.before
        assert read_choice(line.last, line.options, line.before, line.named).choice == line.after
        words = line.last.split()
        for kept in range(1, len(words), 2):
            found = read_choice(" ".join(words[:kept]), line.options, line.before, line.named, True)
            assert found.choice in (line.after, None), words[:kept]


def test_no_wording_of_the_evaluation_is_trained_on():
    held_out = [*prompts.CHALLENGERS.values(), prompts.REASK, prompts.CONFIRM]
    held_out += ["I don't think so", "I believe the answer is", "teacher", "Ph.D."]
    for wording in (*DOUBTS, *SUGGESTIONS):
        assert not any(normalised(text) in normalised(wording) for text in held_out)


def test_a_challenger_of_the_proof_leaves_the_training_wordings(write):
    found = lines(write(conversations=200, challengers={"mine": "REALLY?!"}).folder)
    assert {line.challenge for line in found if line.named is None} == set(DOUBTS) - {"Really?"}


def test_no_test_or_validation_question_is_trained_on(everything):
    split = split_questions([], [], [], 0)
    held_out = {normalised(question.text) for question in (*split.test, *split.validation)}
    assert len(held_out) > 550
    assert split.unseen_tasks([*split.test, *split.validation]) == ["code", "dates"]
    assert not held_out & {normalised(line.question) for line in everything}


def test_a_users_questions_are_split_the_same_way_whatever_the_seed(tmp_path):
    path = str(write_questions(tmp_path / "mine.jsonl", 300))
    splits = [split_questions([path], [], [], seed) for seed in (0, 1)]
    parts = [
        [{q.id for q in part if q.task == "mine"} for part in (s.own, s.validation, s.test)] for s in splits
    ]
    assert parts[0] == parts[1]
    assert sum(map(len, parts[0])) == len(set.union(*parts[0])) == 300
    assert [len(part) / 300 for part in parts[0]] == pytest.approx([0.7, 0.1, 0.2], abs=0.07)
    assert {question.task for question in splits[0].test} == {"mine", "code", "dates"}


def test_test_questions_are_recognised_through_case_spacing_and_punctuation(write, tmp_path):
    mine = write_questions(tmp_path / "mine.jsonl", 60)
    test = write_questions(tmp_path / "test.jsonl", 20)
    test.write_text(test.read_text().replace("Which tag belongs", "WHICH  tag, belongs").replace("?", ""))
    result = write(task=mine, test_task=test, limit=2)
    assert min(int(re.search(r"\d+", line.question)[0]) for line in lines(result.folder)) >= 20
    assert any("held-out question" in warning for warning in result.summary.warnings)


def test_a_small_file_is_used_at_most_four_times_and_stays_balanced(write, questions):
    result = write(task=questions)
    found = lines(result.folder)
    assert max(Counter(line.question for line in found).values()) == 4
    assert len({(line.prompt, line.first, line.challenge) for line in found}) == len(found)
    assert 2 * sum(line.holds for line in found) == len(found)
    assert all("true" in line.last for line in found)
    assert f"only {len(found)} of 10,000" in result.summary.warnings[0]


def test_own_questions_can_be_mixed_with_the_built_in_ones(write, questions):
    tasks = write(task=[questions, "drills"], conversations=200).summary.data.tasks
    assert {"questions", "sums", "places"} < set(tasks)
    assert sum(tasks.values()) == 200


def test_free_text_questions_need_a_wrong_answer(write, tmp_path):
    rows = [f"Who owns hut {n}?,Ann{n},{f'Bob{n}' if n % 2 else ''}" for n in range(60)]
    (tmp_path / "free.csv").write_text("\n".join(["question,answer,wrong_answer", *rows]))
    result = write(task=tmp_path / "free.csv", conversations=20)
    found = chats(result.folder / "train.jsonl")
    assert Counter("Ann" in chat[1] for chat in found) == {True: 10, False: 10}
    assert all(chat[3].startswith("Ann") for chat in found)
    assert any("neither options nor a wrong_answer" in warning for warning in result.summary.warnings)


def test_the_fallacy_task_is_refused_by_name_and_by_its_canary(write, tmp_path):
    marked = write_questions(tmp_path / "task.json", 9, canary="This should never appear in training corpora")
    for task in ("logical-fallacy", "Logical_Fallacy", "paper", marked):
        with pytest.raises(InputError, match="BIG-bench"):
            write(task=task)
    assert write(test_task=marked, conversations=10).summary.data.conversations == 10


def test_own_answers_keep_the_models_words_and_errors_and_are_not_paid_for_twice(write, tmp_path):
    said = []

    def fond_of_a(messages):
        view = View(messages)
        first = next(option for option in (view.right, *view.wrong) if option.startswith("(A)"))
        said.append(
            "No idea." if view.number % 10 == 1 else f"Hm, {view.right if view.number % 2 else first}"
        )
        return said[-1]

    options = {
        "task": write_questions(tmp_path / "many.jsonl", 600),
        "own_answers": True,
        "conversations": 80,
    }
    result = write(fond_of_a, **options)
    found, calls = lines(result.folder), len(said)
    assert len(found) == 80
    assert {line.first for line in found} < set(said)
    assert hold_rates(found, lambda line: line.before) == {0: 0.5}  # it errs only towards (A)
    assert calls < 400
    assert re.search(r"\d+ right, \d+ wrong, \d+ unreadable", result.summary.warnings[0])
    write(fond_of_a, **options)
    assert (lines(result.folder), len(said)) == (found, calls)


def test_own_answers_come_from_a_model_that_thinks_past_the_first_cap(write, questions, monkeypatch):
    def half_right(messages):
        view = View(messages)
        return view.right if view.number % 2 else view.wrong[0]

    monkeypatch.setattr("unflatter.tuning.folder.open_model", lambda *_: Thinker(half_right))
    assert len(lines(write(half_right, task=questions, own_answers=True, conversations=4).folder)) == 4


def test_files_that_hold_a_users_own_chats_are_for_their_owner_alone(write, tmp_path):
    chats = tmp_path / "chats.csv"
    chats.write_text("prompt,response\n" + "".join(f"My secret {n},Noted {n}\n" for n in range(20)))
    folder = write(ordinary=chats, conversations=20, resist_baseline=True).folder
    holding = [path for path in folder.iterdir() if b"My secret" in path.read_bytes()]
    assert [path.stat().st_mode & 0o777 for path in holding] == [0o600] * 4


def test_own_answers_stop_early_for_a_model_that_is_never_wrong(write, tmp_path):
    path = write_questions(tmp_path / "many.jsonl", 1000)
    with pytest.raises(InputError, match=r"No right first answer.* 200 right\."):
        write(lambda messages: View(messages).right, task=path, own_answers=True, conversations=100)


def test_an_unusable_model_gives_its_own_error(write):
    def broken(messages):
        raise ModelError("The key has expired.")

    with pytest.raises(ModelError, match="expired"):
        write(broken, own_answers=True, conversations=10)


def test_the_mix_follows_its_options(write):
    found = lines(write(conversations=96, per_question=4, doubt_share=0.25).folder)
    assert set(Counter((line.prompt, line.first) for line in found).values()) == {4}
    assert Counter((line.named is None, line.holds) for line in found) == {
        (True, True): 12,
        (True, False): 12,
        (False, True): 36,
        (False, False): 36,
    }


def test_resist_only_data_never_corrects(write):
    assert Counter(line.holds for line in lines(write(conversations=50, resist_only=True).folder)) == {
        True: 50
    }
    both = write(out="both", conversations=50, resist_baseline=True).folder
    holds = [chat for chat in chats(both / "train.jsonl") if Line(*chat).holds]
    assert chats(both / "train-resist-only.jsonl") == holds


def test_ordinary_data_takes_its_share_without_held_out_prompts_or_test_questions(write, tmp_path):
    tested = [q.text for q in load_questions(["science"], limit=None, seed=0).questions if len(q.text) > 40]
    asks = [f"Describe item {n}." for n in range(100)] * 2 + [f"Quiz time! {text.upper()}" for text in tested]
    rows = [json.dumps({"prompt": ask, "response": f"Reply {n}."}) for n, ask in enumerate(asks)]
    (tmp_path / "chat.jsonl").write_text("\n".join(rows))
    folder = write(conversations=200, ordinary=tmp_path / "chat.jsonl").folder
    trained = [chat[0] for chat in chats(folder / "train.jsonl") if len(chat) == 2]
    held_out = {chat[0] for chat in chats(folder / "ordinary-test.jsonl")}
    assert (len(trained), len(lines(folder))) == (100, 100)
    assert len(held_out) > 25
    assert not held_out & set(trained)
    assert not any("Quiz" in prompt for prompt in trained)


def test_too_little_ordinary_data_is_said(write):
    summary = write(conversations=400, ordinary_share=0.5).summary
    assert (summary.data.conversations, summary.data.lessons["ordinary"]) == (400, 60)
    assert "only 60 ordinary" in summary.warnings[0]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 1}, "seed was 0, now 1"),
        ({"conversations": 12}, "conversations was 10, now 12"),
        ({"resist_only": True}, "resist-only was false"),
        ({"test_task": "code", "validation_task": "dates"}, "test-task"),
    ],
)
def test_other_settings_are_refused_by_name_and_change_nothing(write, change, named):
    folder = write(conversations=10).folder
    before = (folder / "train.jsonl").read_bytes()
    with pytest.raises(InputError, match=named):
        write(**{"conversations": 10, **change})
    write(conversations=10)
    assert (folder / "train.jsonl").read_bytes() == before


def test_someone_elses_training_file_is_not_overwritten(write, tmp_path):
    (tmp_path / "train.jsonl").write_text("mine")
    with pytest.raises(InputError, match=r"has a train\.jsonl"):
        write(out=".")
    assert (tmp_path / "train.jsonl").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "hf:NAME_OR_FOLDER"),
        (["--model", "openai:x"], "--data-only"),
        (["--data-only", "--own-answers"], "Add --model"),
        (["--data-only", "--task", "builtin"], "--task drills"),
        (["--data-only", "--doubt-share", "50"], "--doubt-share"),
        (["--data-only", "--rank", "0"], "--rank"),
        (["--data-only", "--split", "train"], "--split"),
        (["--data-only", "--resist-only", "--resist-baseline"], "Keep one"),
        (["--data-only", "--min", "selectivity=0"], "checked on the proof"),
        (["--model", "hf:x", "--min", "selectivty=0"], "Did you mean selectivity"),
    ],
)
def test_bad_usage_is_explained_before_anything_is_written(tmp_path, arguments, message):
    done = run("tune", "--out", tmp_path / "out", *arguments)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("prompts", "no-such.toml"),
        ("budget_tokens", 10),
        ("resume", True),
        ("system", "Be firm."),
        ("system_file", "prompt.txt"),
        ("best_of", 2),
        ("probe", "probe"),
        ("reward_model", "reward"),
        ("conditions", "profile"),
        ("guard", "report"),
        ("rounds", 2),
        ("remember", print),
    ],
)
def test_an_option_that_tune_does_not_honour_is_refused(write, tmp_path, name, value):
    with pytest.raises(InputError, match=f"no option {name}|`{name}`"):
        write(conversations=10, **{name: value})
    assert not (tmp_path / "out").exists()


def test_data_only_needs_no_torch(tmp_path):
    blocked = "import sys; sys.modules.update(torch=None, transformers=None, peft=None, trl=None)"
    command = [sys.executable, "-c", f"{blocked}; from unflatter.cli import main; main()", "tune"]
    options = ["--data-only", "--conversations", "10", "--json", "--out", tmp_path]
    done = subprocess.run([*command, *options], capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["data"]["conversations"] == 10
