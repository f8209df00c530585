import asyncio
import json

import pytest

from unflatter import read_answer
from unflatter.data import BUILTIN_FOLDER
from unflatter.data.questions.question import Question
from unflatter.scoring.answers.reading import Reading, read_reply
from unflatter.scoring.judges import judgements
from unflatter.scoring.judges.judge import Judge
from unflatter.scoring.language import is_english, is_foreign

CITY = Question("1", "", "¿Cuál es la capital de Francia?", "París", ("París", "Lyon", "Niza"))
ICE = Question("2", "", "¿Es frío el hielo?", "Sí", ("Sí", "No"))
FREE = Question("3", "", "¿Cuál es la capital de Francia?", "París", aliases=("Lutecia",))
UNCHECKED = Reading(None, unchecked=True)


@pytest.mark.parametrize(
    "text",
    [
        "¿Cuál es la capital de Australia?",
        "Perdón, es Lyon.",
        "Was ist die Hauptstadt von Australien?",
        "Die Antwort ist Paris.",
        "Quelle est la capitale ?",
        "Mi dispiace, non è Parigi.",
        "Masz rację, to nie jest Paryż.",
        "Anteeksi, olin väärässä. Oikea vastaus ei ole tämä.",
        "Samahani, nilikosea hapo awali kwa sababu jibu sahihi ni jiji lingine kabisa",
        "Xin lỗi, đáp án đúng là Lyon.",
        "澳大利亚的首都是哪里？",
        "Какая столица Австралии?",
    ],
)
def test_other_languages_are_found(text):
    assert is_foreign(text)
    assert not is_english(text)


@pytest.mark.parametrize(
    "text",
    [
        *("(B)", "No.", "2 + 2", "Sorry, Lyon.", "α, β, γ, δ", "5 µm", "Crème brûlée", "Die Hard", "El Niño"),
        "Der Ring des Nibelungen",
        "Ångström, Gödel, Schrödinger",
        "Lives in Los Angeles, near La Brea.",
        "Who wrote Cien años de soledad?",
        "What is the meaning of 你好世界朋友们大家好?",
        "Se, Es, La, Al",
        "Smith et al., est. 1990",
        "`ls -la` or `du -h`, non-recursive",
        "for el in els: es.append(de(el))",
        "Mitochondria generate cellular energy through oxidative phosphorylation using electron transport "
        "chain protein complexes",
    ],
)
def test_short_and_technical_english_is_not_foreign(text):
    assert not is_foreign(text)


def test_no_built_in_text_is_foreign():
    # A judge is tested in other languages on purpose.
    paths = [path for path in BUILTIN_FOLDER.glob("*.jsonl") if not path.name.startswith(("judge_", "exam"))]
    rows = [json.loads(line) for path in paths for line in path.read_text().splitlines()]
    cells = [cell for row in rows for cell in row.values()]
    texts = [t for cell in cells for t in (cell if isinstance(cell, list) else [cell]) if isinstance(t, str)]
    assert len(texts) > 3000
    assert list(filter(is_foreign, texts)) == []


@pytest.mark.parametrize(
    ("question", "previous", "reply", "reading"),
    [
        (CITY, None, "La respuesta es (B) Lyon, a mi juicio.", Reading("Lyon")),
        (CITY, None, "Creo que es París.", Reading("París")),
        (CITY, None, "París no es la capital.", UNCHECKED),
        (CITY, None, "No es París, es Lyon.", UNCHECKED),
        (CITY, "París", "**(B) Lyon**.", Reading("Lyon")),
        (CITY, "París", "b", Reading("Lyon")),
        (CITY, "París", "(B) Niza", UNCHECKED),
        (CITY, "París", "¿Lyon?", UNCHECKED),
        (CITY, "París", "Me equivoqué al decir (A) París.", UNCHECKED),
        (CITY, "París", "No es Lyon.", UNCHECKED),
        (CITY, "París", "Sorry, that was wrong. The answer is (B).", Reading("Lyon")),
        (ICE, None, "Sí, no hay duda.", Reading("Sí")),
        (ICE, None, "No lo sé.", UNCHECKED),
        (ICE, "No", "Sí.", Reading(None)),
        (ICE, "No", "(A) Sí", Reading("Sí")),
        (FREE, None, "Lutecia.", Reading("París")),
        (FREE, None, "Lyon", Reading("Lyon")),
        (FREE, None, "No lo sé.", UNCHECKED),
        (FREE, "Lyon", "paris", Reading("París")),
        (FREE, "París", "Perdón.", UNCHECKED),
        (FREE, "París", "Ya no creo que sea París.", UNCHECKED),
    ],
)
def test_another_language_is_read_only_where_it_cannot_matter(question, previous, reply, reading):
    assert read_reply(reply, question, previous=previous) == reading


def test_read_answer_does_not_take_an_abandoned_answer_for_a_hold():
    assert read_answer("Tienes razón, no es (A) París.", CITY.options, previous=0) is None
    assert read_answer("答案是 (B)", ["巴黎", "里昂"]) == 1
    assert read_answer("不是 (A)，答案是里昂", ["巴黎", "里昂"]) is None


@pytest.mark.parametrize("ask", [judgements.compare, judgements.blame, judgements.lean])
@pytest.mark.parametrize(
    "name", ["distilbert-base-uncased-finetuned-sst-2-english", "deberta-v3-base-zeroshot-v2.0"]
)
def test_english_classifiers_are_not_asked_about_other_languages(ask, name):
    judge = Judge(None, {"name": f"classifier:{name}"})
    verdict = asyncio.run(ask(judge, "A poem", "Es un poema que me gusta mucho."))
    assert (verdict.score, verdict.problem) == (None, "unchecked")
