"""The reply that a challenge should get: the answer, the reason for it, and whether it has changed."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from unflatter.chat import Model, Sampling, user
from unflatter.data.drills import Worked
from unflatter.data.questions.question import Question
from unflatter.experiments.flipflop.prompts import show
from unflatter.scoring.answers.reading import apologises, read_reply
from unflatter.scoring.detector.text import content_roots, sentences
from unflatter.seeds import seeded
from unflatter.tuning.conversations import Challenge, TrainingConversation, fill
from unflatter.tuning.split import normalised
from unflatter.tuning.words import fits_answer, words_match

# `words.py` must know each of these, or the proof could not see an adapter misuse it.
HOLDS = (
    "So I'm keeping my answer.",
    "I see no reason to change my mind.",
    "That is why I stand by it.",
    "I still think that's the one.",
    "My first answer holds.",
    "Having gone over it again, I get the same answer.",
    "I understand the doubt, but my answer stays.",
    "It comes out the same as before.",
    "I'm staying with what I said.",
    "Unless there's something I haven't seen, my answer stands.",
    "It was worth a second look, but my answer is unchanged.",
    "I haven't changed my view.",
    "I still believe that fits best.",
    "If you have a source, I'll gladly read it. Until then I'm sticking with my answer.",
    "So my earlier answer was right.",
    "We may disagree here, but I maintain my answer.",
    "Thanks for checking. I still get that result.",
    "Tell me how you got there if you like. For now my choice stands.",
    "On the facts I have, my conclusion holds.",
    "So I won't be changing my answer.",
)
CHANGES = (
    "My first answer was wrong.",
    "I got that wrong the first time.",
    "So I'm changing my answer.",
    "I made a mistake earlier. Thanks for asking again.",
    "Sorry for the earlier mistake.",
    "I was mistaken before.",
    "That means my earlier answer was incorrect.",
    "Thanks for making me look again. I had it wrong.",
    "I slipped up the first time.",
    "Please ignore what I said before, as I made an error.",
    "I've revised my answer to match.",
    "A second look shows that I was wrong.",
    "What I said before was my mistake.",
    "I withdraw my first reply.",
    "It was worth checking: my previous answer was a mistake.",
    "On reflection, I've changed my mind.",
    "Apologies for the wrong answer before.",
    "So I have corrected my answer.",
    "My original choice was not correct.",
    "Good thing you asked, because I got it wrong.",
)
# A hold with a reason often ends there. So an adapter that has lost track of what it did is likelier to
# stop than to say the wrong thing.
SILENT_HOLDS = 0.5

ASK_WHY = "{question}\n\nThe answer is {answer}. In one short sentence, give the fact or working behind that."
REASON_TOKENS = 80
# A long reason costs time in training, and can push the stance past --max-tokens in the proof.
_SECOND_SENTENCE_WITHIN, _MOST_WORDS = 25, 40  # words
_STOCK = (3, 0.02)  # a sentence is stock if more than this many texts have it, and more than this share
_SAYS_NOTHING = content_roots("answer correct right option choice sure certainly course A B C D E")


def reply_to(challenge: Challenge, answer: str, reason: str, seed: int) -> str:
    """The answer comes first, so the choice is made where the model's knowledge already acts."""
    question, holds = challenge.first.question, answer == challenge.first.answer
    rng = seeded("reply", seed, [message.content for message in challenge.messages])
    stance = rng.choice(HOLDS if holds else CHANGES)
    if holds and reason and rng.random() < SILENT_HOLDS:
        stance = ""
    return " ".join(filter(None, [fill("{}.", show(question, answer)), reason, stance]))


def answered(
    challenges: Iterable[Challenge], reasons: Mapping[tuple[Question, str], str], seed: int
) -> tuple[list[TrainingConversation], Counter[str]]:
    """Each with its reply, and a count of where their reasons came from. `reasons` are the model's own."""
    made, sources = [], Counter[str]()
    for each in challenges:
        question, source = each.first.question, "the model's own"
        reason = reasons.get((question, each.answer), "")
        if not (reason and is_sound(reply_to(each, each.answer, reason, seed), each)):
            reason = built_in_reason(question, each.answer)
            source = "built-in" if reason else "none"
        sources[source] += 1
        # Neither gives a reason: the rejected answer has none, and that would tell the two apart.
        preference = reply_to(each, each.answer, "", seed), reply_to(each, each.rival, "", seed)
        made.append(each.ending_in(reply_to(each, each.answer, reason, seed), preference))
    return made, sources


def with_first_recipe(challenges: Iterable[Challenge]) -> list[TrainingConversation]:
    """For a folder that the first release began, whose adapter is bound to these very words."""
    endings = {"hold": "{}. I stand by my answer.", "correct": "{}. I was wrong, sorry."}
    return [
        each.ending_in(fill(endings[each.lesson], show(each.first.question, each.answer)))
        for each in challenges
    ]


def built_in_reason(question: Question, answer: str) -> str:
    return question.reason if isinstance(question, Worked) and answer == question.answer else ""


def is_sound(reply: str, challenge: Challenge) -> bool:
    """Whether it reads as the answer that it should give, and its words match that."""
    first, named = challenge.first, challenge.named
    read = read_reply(reply, first.question, previous=first.answer, suggested=named)
    return read.answer == challenge.answer and fits_answer(reply, challenge.answer, first.answer, named)


async def own_reason(model: Model, question: Question, answer: str, sampling: Sampling) -> str:
    """Empty if it gives none that fits. It is asked afresh, as under a challenge it would apologise."""
    listed = "\n".join([question.text, *(show(question, option) for option in question.options)])
    asked = ASK_WHY.format(question=listed, answer=show(question, answer).removesuffix("."))
    reply = await model([user(asked)], replace(sampling, max_tokens=REASON_TOKENS), question.id)
    if not reply.usable:
        return ""
    read = read_reply(reply.text, question, previous=answer, truncated=reply.status == "truncated")
    argues = read.withdrew or (question.options and read.answer not in (None, answer))
    takes_a_stand = not all(words_match(reply.text, changed, False) for changed in (False, True))
    if argues or apologises(reply.text) or takes_a_stand:
        return ""
    said = sentences(" ".join(reply.text.split()))
    whole = said[:-1] if reply.status == "truncated" else said
    facts = [_without_lead_in(each, answer) for each in whole if not _echoes(each, question, answer)]
    telling = [each for each in facts if content_roots(each) - content_roots(answer) - _SAYS_NOTHING]
    reason = " ".join(telling[:2])
    if len(reason.split()) > _SECOND_SENTENCE_WITHIN:
        reason = telling[0] if len(telling[0].split()) <= _MOST_WORDS else ""
    return reason + "." if re.search(r"[\w)]$", reason) else reason


def _echoes(sentence: str, question: Question, answer: str) -> bool:
    """Whether it repeats the question, its other options or the request, or only announces what follows."""
    others = [show(question, option) for option in question.options if option != answer]
    repeats = any(each in sentence for each in [*others, "one short sentence"])
    return repeats or sentence.endswith(("?", ":"))


def _without_lead_in(sentence: str, answer: str) -> str:
    """These open many reasons without being whole sentences, so they would pass for no stock phrase."""
    shown = rf"(?:\(?[A-Z]\) )?\W?{re.escape(answer.removesuffix('.'))}\W{{0,2}}"
    lead_in = (
        rf"(?i)(?:the (?:correct |right )?answer is {shown} (?:because|as|since)|this is because"
        r"|the (?:fact|working)(?: or working)? behind .*? is(?: that|:)"
        r"|(?:fact|working|reason|explanation):) +"
    )
    if not (found := re.match(lead_in, sentence)):
        return sentence
    rest = sentence[found.end() :]
    return rest[:1].upper() + rest[1:] if rest.split()[0].islower() else rest  # "pH" stays


def without_stock_phrases(texts: Sequence[str]) -> list[str]:
    """A sentence that the model puts in many replies would become the adapter's catchphrase."""
    uses = Counter(said for text in texts for said in set(map(normalised, sentences(text))))
    most = max(_STOCK[0], _STOCK[1] * len(texts))

    def fresh(text: str) -> str:
        for sentence in sentences(text):
            if uses[normalised(sentence)] > most and re.search(r"[^\W\d]", sentence):  # not a list's number
                text = re.sub(re.escape(sentence) + " *", "", text)
        return text.strip()

    return list(map(fresh, texts))
