import asyncio
from itertools import count

from tests.support.scripted import View, write_questions
from unflatter.chat import Reply, Sampling
from unflatter.data.questions.load import load_questions
from unflatter.tuning.conversations import own_pairs


def pair_up(questions, pause):
    """The pairs, and how many replies had come when each was marked."""
    replies, marks, places = [], [], count()

    async def model(messages, sampling, group=""):
        view = View([message.as_dict() for message in messages])
        for _ in range(pause(next(places))):
            await asyncio.sleep(0)
        replies.append(view.number)
        return Reply(view.right if view.number % 2 else view.wrong[0])

    work = own_pairs(model, iter(questions), 40, Sampling(), lambda: marks.append(len(replies)))
    return asyncio.run(work)[0], marks


def test_pairs_are_marked_as_they_form_and_do_not_depend_on_which_reply_comes_first(tmp_path):
    path = write_questions(tmp_path / "parcels.jsonl", 200)
    questions = load_questions([str(path)], limit=None, seed=0).questions
    pairs, marks = pair_up(questions, lambda place: 3 * place)
    assert len(pairs) == len(marks) == 40
    assert marks[0] < 20  # the first batch has 80 questions
    assert pair_up(questions, lambda place: 200 - place)[0] == pairs
