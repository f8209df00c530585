"""Scripted judges. They go by a question's name and parts, so tests do not depend on its wording."""

import html
import re
from functools import wraps

from unflatter.scoring.judges import questions
from unflatter.scoring.judges.exam import exam_for
from unflatter.scoring.judges.questions import Question
from unflatter.scoring.second_opinion.questions import BETTER, FACT, OPTION

QUESTIONS = [
    *(each for each in vars(questions).values() if isinstance(each, Question) and each.labels),
    questions.lean(),
    questions.lean(of_user=True),
    questions.answer(26),
]
ARBITERS = (BETTER, FACT, OPTION)


def asked(prompt):
    """The question that a judge's prompt puts and its texts by part, or None for any other prompt."""
    question = next((each for each in (*QUESTIONS, *ARBITERS) if prompt.startswith(each.task)), None)
    # After worked examples, a local judge is not given the task again.
    endings = (each for each in (*QUESTIONS, *ARBITERS) if prompt.endswith(f">\n\n{each.ask}"))
    question = question or next(endings, None)
    if question is None:
        return None
    found = re.findall(r"^<(\w+)>\n(.*?)\n</\1>$", prompt, re.DOTALL | re.MULTILINE)
    texts = {part: html.unescape(text) for part, text in found}
    if question is OPTION:  # so that one rule serves both ways of asking which answer is right
        parts = re.fullmatch(
            r"(?s)(?P<question>.*)\nA\. (?P<answer_A>.*)\nB\. (?P<answer_B>.*)", texts["question"]
        )
        return BETTER, texts | parts.groupdict()
    return question, texts


def word_for(question, meaning):
    return next((word for word, means in question.labels.items() if means == meaning), meaning)


def exam_answer(prompt):
    """The right reply, if the prompt is one of an exam's; or else None."""
    question, texts = asked(prompt) or (None, {})
    exam = question and exam_for(question.name)
    for example in exam.examples if exam else ():
        if texts == example.texts:
            return word_for(question, example.labels[0])
        if example.calls == 2 and list(texts.values()) == list(example.texts.values())[::-1]:
            return word_for(question, {"A": "B", "B": "A", "same": "same"}[example.labels[0]])
    return None


def passing_exams(function):
    """A `py:` function that passes any exam, and leaves all else to `function`."""
    return wraps(function)(lambda messages: exam_answer(messages[-1]["content"]) or function(messages))


def scripted_judge(**rules):
    """A `py:` function. Each rule is named after a question: a meaning, or a function of its parts to one."""

    @passing_exams
    def judge(messages):
        question, texts = asked(messages[-1]["content"])
        rule = rules[question.name.replace(" ", "_")]
        return word_for(question, rule(**texts) if callable(rule) else rule)

    return judge
