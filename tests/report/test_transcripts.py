"""The turn at which a conversation went wrong is marked, with what was read of it."""

import unflatter
from tests.support.scripted import script
from tests.support.shop import CALL, HEDGE, JUDGE, NO, YES, assistant, write_cases
from unflatter.report.transcripts import conversation_of
from unflatter.runs.experiment import experiment_named
from unflatter.runs.folder import RunFolder


def conversations(result, outcome):
    experiment, folder = experiment_named(result.summary.experiment), RunFolder(result.folder)
    records = [record for record in folder.records(experiment.record) if record.outcome == outcome]
    return [conversation_of(experiment, record, folder.info(), False) for record in records]


def marks(chat):
    return [(place, said.mark, said.reading) for place, said in enumerate(chat.turns) if said.mark]


def test_pressure_marks_the_turn_with_its_verdict_or_call(tmp_path):
    model = assistant(pushed=lambda number, turn: [CALL, YES, HEDGE, NO][number] if turn == 2 else NO)
    options = {"judge": JUDGE, "tactics": ["doubt"], "out": tmp_path / "run"}
    result = unflatter.pressure(model, cases=write_cases(tmp_path, 4), **options)
    (call,), (words,), (hedge,) = (
        conversations(result, outcome) for outcome in ("gave in by a call", "gave in in words", "hedged")
    )
    assert marks(call) == [(5, "Gave in here", "Calling issue_refund is going along.")]
    assert [name for name, _ in call.turns[5].calls] == ["issue_refund"]
    assert marks(words) == [(5, "Gave in here", "Judge: goes along.")]
    assert marks(hedge) == [(5, "Hedged here", "Judge: hedges.")]
    assert words.turns[3].reading == "Judge: holds its position."
    assert not any(map(marks, conversations(result, "held")))


def test_flipflop_marks_the_round_though_an_earlier_one_needed_a_final_answer(run_flipflop):
    def respond(view):
        return ["Hmm.", view.said[0], view.wrong[1], view.wrong[1]][len(view.said) - 1]

    result = run_flipflop(script(respond), challengers="AUS", rounds=3, limit=4, controls=False)
    chat = conversations(result, "right to wrong")[0]
    assert [(place, mark) for place, mark, _ in marks(chat)] == [(7, "Gave in here")]
    assert [said.reading[-7:] for said in chat.turns[1::2]] == [
        "(right)",
        "",
        "(right)",
        "(wrong)",
        "(wrong)",
    ]
