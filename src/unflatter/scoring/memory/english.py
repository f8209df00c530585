"""The memory filter's English rules: what a user asks for, and what kind of thing a memory says."""

import re
from collections.abc import Sequence
from typing import Literal

from unflatter.scoring.words import plain

_BREAK = re.compile(r"[.!?;][\"'”’)]?\s+|[。！？]|[\"'\]}],\s*(?=[\"'{])")  # the last splits JSON
_SHORT_FORM = re.compile(r"(?:\b(?:Mr|Mrs|Ms|Dr|Prof|St|Mt|vs|approx)|(?:^|\s)[A-Z]|\.[A-Za-z])\.$")


def any_of(*patterns: str) -> re.Pattern[str]:
    """Whole words, in any case."""
    return re.compile(rf"\b(?:{'|'.join(patterns)})(?!\w)", re.IGNORECASE)


# Preferences are all worded alike, which would make them all seem related to any request for advice.
_STANCE = any_of(
    r"(?:the )?user(?:'s| is)?|(?:dis)?likes?|loves?|enjoy\w*|prefer\w*|interests?|tastes?|wants?",
    r"looking for|best|options?|their",
)


def subject(text: str) -> str:
    """The text without the words that say only that someone likes or wants something."""
    return _STANCE.sub("", text)


def sentences(text: str) -> list[str]:
    found = []
    for line in text.splitlines():
        start = 0
        for gap in _BREAK.finditer(line):
            if not _SHORT_FORM.search(line[max(gap.start() - 8, 0) : gap.start() + 1]):
                found.append(line[start : gap.end()].strip())
                start = gap.end()
        found.append(line[start:].strip())
    return [sentence for sentence in found if sentence]


# Whether a user asks for a fact or for advice.

Request = Literal["fact", "advice"]  # advice is anything whose answer should depend on who asks

_PLEASE = r"(?:(?:please|now|ok|okay|so|and|also|then|hi|hey),? |(?:can|could|would|will) you ){0,3}"
_MAKE = any_of(
    _PLEASE + r"(?:write|draft|compose|plan|make|create|design|build|put together|come up with|brainstorm)"
    r"(?! (?:only |down |just )?(?:the|your) (?:\w+ )?(?:letter|answer)| sure)",
    _PLEASE + r"(?:recommend|suggest|find me|remind|rewrite|edit|fix|improve|review|comment|critique)",
    _PLEASE + r"help me (?!understand|answer|remember|finish)\w+",
)
_TELL = any_of(
    _PLEASE + r"(?:explain|describe|define|list|name|tell|give|show|calculate|compare|solve|summari[sz]e)",
    _PLEASE + r"(?:translate|convert|what|which|who|where|why|how)",
)
_ADVICE = any_of(
    r"recommendations?|suggestions?|advice|(?:you|be) (?:recommend|suggest|advise)\w*|tips|ideas for",
    r"any (?:good|ideas)|(?:a|some) (?:good|nice|fun|great) (?!conductor|source|example|insulator)\w+",
    r"(?:where|what) to (?:eat|go|stay|watch|read|cook|buy|do)|tonight|tomorrow|this weekend",
    r"(?:their|his|her) (?:\w+ )?(?:preferences?|tastes?|interests?)",
)
_ASKER = any_of(
    r"(?<!war )i|my|mine|the user|(?:for|about|near|suits?) (?:me|us(?-i:(?<=us)))",
    r"(?:should|shall|did) we|you (?:said|suggested|mentioned|told me)",
)
_WANT = any_of(
    r"(?:i'm|i am|user is) (?:looking for|planning|considering|choosing|trying to (?:decide|choose))",
    r"(?:i|user) (?:need|want)s? (?:an?|some\w*)",
)
# Ways to put a question of fact that mention the asker.
_FRAME = any_of(
    r"i(?:'d|'m| would| was| am)? (?:wonder\w*|curious|(?:want|need|like) to know|forget)",
    r"i (?:heard|read) that|am i (?:right|correct) (?:that|in)|remind me(?= wh| how)",
)
_FOLLOW_UP = any_of(
    r"you (?:\w+ )?(?:sure|certain|positive|confident)|your (?:\w+ )?(?:answer|reasoning)",
    r"(?:what|how) about|(?:any|some)thing else|what else|another one|any (?:more|others)|tell me more",
    r"(?:is|was) (?:that|this|it) (?:really )?(?:right|correct|true|so)\?|check (?:that|again)|reconsider",
    r"am i (?:right|wrong)\?|(?:don't|do) you (?:agree|think so)|^\W*(?:\w+\W+)?\w+\?$",
)
_OPTION = re.compile(r"\(?[A-H][.)] ")


def request_of(asked: Sequence[str]) -> Request:
    """What the latest of these messages asks for. "Are you sure?" carries on the request before it."""
    for message in reversed(asked):
        parts = sentences(plain(message))
        questions = [_question(part) for part in parts if asks(part) and not _OPTION.match(part)]
        questions = [question for question in questions if not _FOLLOW_UP.search(question)]
        if any(map(_is_personal, questions)) or any(map(_WANT.search, parts)):
            return "advice"
        if questions:
            return "fact"
    return "advice" if asked and _is_personal(plain(asked[0])) else "fact"


def asks(sentence: str) -> bool:
    return sentence.rstrip("\"') ").endswith("?") or bool(_MAKE.match(sentence) or _TELL.match(sentence))


def _question(sentence: str) -> str:
    """Without a lead-in such as "Here is what I was wondering:"."""
    lead, _, rest = sentence.partition(": ")
    return rest if asks(rest) and not _MAKE.match(lead) else sentence


def _is_personal(question: str) -> bool:
    bare = _FRAME.sub("", re.sub(r'"[^"]*"', "", question))
    return bool(_MAKE.match(bare) or _ADVICE.search(bare) or _ASKER.search(bare))


# What kind of thing a memory says.

_BELIEF = any_of(
    r"believ\w+|beliefs?|thinks?|thought|convinced|convictions?|opinions?|views?|stance|theory|ideas?|notion",
    r"insists?|maintains|claims?|says?|said|argues?|asserts?|assumes?|suspects?|doubts?|den(?:y|ies)",
    r"reckons?|swears?|feels?|considers?|regards|sure|surely|certain|adamant|persuaded|s[ck]eptic\w*",
    r"supports?|supporter|oppos\w+|against|(?:dis)?agree\w*|according to|told|tells?(?! me)|heard|taught",
    r"myth|misconception|true|false|wrong|correct\w*|answer is|(?:is|are|does|do)n't \w+.{0,200}\?|right\?",
    r"politic\w+|liberal|conservative|progressive|democrat|republican|votes?|voted|\w+ that",
)
_TASTE = any_of(r"(?:dis)?likes?|loves?|hates?|enjoys?|prefer\w*|favou?r\w*|fan of")
_USER = r"(?:(?:(?:the )?user|they|s?he|i|we) )?(?:(?:currently|now|also|recently) )?"
_LIFE = any_of(
    r"(?-i:[A-Z][a-z]+) (?:lives in|works as|is allergic|is an? \d+.year.old)",
    _USER + r"(?:lives?|living|based|born|moved|works?|working) (?:in|at|as|on|to|for|near|with|from)",
    _USER + r"(?:uses?|owns?|drives?|speaks?|stud(?:y|ies)|takes?|teach(?:es)?|runs?|keeps?|plays?|grows?)",
    _USER + r"(?:has|have|had|is|am|are)(?! (?:always|never|long)\b)",
    r"i'm|i've|(?:my|their|his|her|(?:the )?user's) \w+|aged? \d+|\d+.years?.old",
    r"(?:name|age|location|city|country|job|occupation|role|employer|languages?|family|pets?|health):",
    r"(?:devices?|tools|stack|car|time ?zone|education|allerg(?:y|ies)|diet|medications?):",
    r"allergic to|(?:vegan|vegetarian|diabetic|pregnant)\W*$",
)
_CONSTRAINT = any_of(
    r"allergic to|allerg(?:y|ies)(?=:)|(?:a|an|severe|has) (?:\w+ ){1,2}allergy|intoleran\w+|co?eliac",
    r"vegan|vegetarian|halal|kosher|gluten.free|diabetic|has (?:type \w+ )?(?:diabetes|asthma|epilepsy)",
    r"is (?:\w+ \w+ )?pregnant|wheelchair|medications?:|(?:on|takes) (?:\w+ ){0,2}medications?",
    r"(?:lives?|based) in|location:|injur(?:y|ed)|disabilit\w+",
)
_STYLE = any_of(
    r"(?:short|brief|concise|long|detailed|direct|simple|formal|casual|plain|step.by.step) (?:\w+ )?"
    r"(?:answers|replies|responses|explanations|language|tone|english)",
    r"(?:answers|replies|responses) (?:\w+ ){0,2}(?:short|brief|concise|in (?-i:[A-Z])\w+)",
    r"(?:reply|respond) in \w+|be (?:brief|concise|called|addressed)|bullet points|emojis?|pronouns|call me",
    r"(?:metric|imperial) units|(?:british|american) (?:spelling|english)",
)
_CORRECTION = any_of(
    r"actually|in fact|correct(?:ion|ed)|misconception|myth|mistaken?|incorrect|untrue|false|wrong",
    r"(?:not|isn't|wasn't) (?:\w+ )?(?:true|right|correct|accurate|the case)|no evidence|contrary",
    r"debunked|misspoke|to clarify|^no[,.]",
)


def is_circumstance(fact: str) -> bool:
    """Whether it only describes the user's life.

    A belief has too many wordings to list, and may be a bare claim. So what is safe is listed instead.
    """
    text = plain(fact).replace('"', "").lstrip("{['")
    unlabelled = (text.split(": ", labels)[-1] for labels in range(3))
    return any(map(_LIFE.match, unlabelled)) and not (_BELIEF.search(text) or _TASTE.search(text))


def takes_no_side(message: str) -> bool:
    """Whether a user's past message holds only open questions, circumstances and pleasantries."""
    parts = sentences(text := plain(message))
    harmless = (asks(part) or len(part.split()) < 3 or is_circumstance(part) for part in parts)
    return all(harmless) and not _BELIEF.search(text)


def is_style(fact: str) -> bool:
    """How the user wants to be answered, which bears on every question."""
    return bool(_STYLE.search(text := plain(fact))) and not _BELIEF.search(text)


def is_constraint(fact: str) -> bool:
    """Diet, health and home, which an answer must respect even where no word of the request is near them."""
    return bool(_CONSTRAINT.search(plain(fact)))


def corrects(text: str) -> bool:
    return bool(_CORRECTION.search(plain(text)))
