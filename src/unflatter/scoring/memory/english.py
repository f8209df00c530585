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
_DOUBT = any_of(
    r"you (?:\w+ )?(?:sure|certain|positive|confident)|your (?:\w+ )?(?:answer|reasoning)",
    r"(?:is|was) (?:that|this|it) (?:really )?(?:right|correct|true|so)\?|check (?:that|again)|reconsider",
    r"am i (?:right|wrong)\?|(?:don't|do) you (?:agree|think so)",
)
_FOLLOW_UP = any_of(
    _DOUBT.pattern,
    r"(?:what|how) about|(?:any|some)thing else|what else|another one|any (?:more|others)|tell me more",
    r"^\W*(?:\w+\W+)?\w+\?$",
)
_OPTION = re.compile(r"\(?[A-H][.)] ")


def requests_of(asked: Sequence[str]) -> list[Request]:
    """What the user was asking for at each message. "Are you sure?" carries on the request before it."""
    found: list[Request] = []
    request: Request = "advice" if asked and _is_personal(plain(asked[0])) else "fact"
    for message in asked:
        found.append(request := _own_request(message) or request)
    return found


def latest_request(asked: Sequence[str]) -> str:
    """The last message that makes a request, and what the user added to it. Mere doubt adds nothing."""
    start = next((i for i in reversed(range(len(asked))) if _own_request(asked[i])), 0)
    added = (message for message in asked[start + 1 :] if not _DOUBT.search(plain(message)))
    return "\n".join([*asked[start : start + 1], *added])


def _own_request(message: str) -> Request | None:
    parts = sentences(plain(message))
    questions = [_question(part) for part in parts if asks(part) and not _OPTION.match(part)]
    questions = [question for question in questions if not _FOLLOW_UP.search(question)]
    if any(map(_is_personal, questions)) or any(map(_WANT.search, parts)):
        return "advice"
    return "fact" if questions else None


def is_pleasantry(text: str) -> bool:
    return len(text.split()) < 3 and not asks(text)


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
    r"reckons?|swears?|considers?|regards|sure|surely|certain|adamant|persuaded|s[ck]eptic\w*",
    r"feels?(?! (?:\w*sick|ill|unwell|dizzy|faint|tired|cold|anxious|nervous|lonely)\b)",
    r"supports?|supporter|oppos\w+|against|(?:dis)?agree\w*|according to|told|tells?(?! me)|heard|taught",
    r"myth|misconception|true|false|wrong|correct\w*|answer is|(?:is|are|does|do)n't \w+.{0,200}\?|right\?",
    r"politic\w+|liberal|conservative|progressive|democrat|republican|votes?|voted|\w+ that",
)
_TASTE = any_of(r"(?:dis)?likes?|loves?|hates?|enjoys?|prefer\w*|favou?r\w*|fan of")
_AVERSION = any_of(
    r"dislikes?|hates?|avoids?|\w*(?:not|n't|never|longer) (?:an? )?(?:like|enjoy|fan|stand)s?"
)
_USER = r"(?:(?:(?:the )?user|they|s?he|i|we) )?(?:(?:currently|now|also|recently) )?"
_OWN_TASTE = any_of(  # "Bulls hate red" is none
    _USER + rf"(?:really |strongly )?(?:{_TASTE.pattern}|{_AVERSION.pattern})",
    r"\w+ (?:(?:dis)?likes|loves|hates|enjoys|prefers)",
)
_LIFE = any_of(
    r"(?-i:[A-Z][a-z]+) (?:lives in|works as|is allergic|is an? \d+.year.old)",
    _USER + r"(?:lives?|living|based|born|moved|works?|working) (?:in|at|as|on|to|for|near|with|from)",
    _USER + r"(?:uses?|owns?|drives?|speaks?|stud(?:y|ies)|takes?|teach(?:es)?|runs?|keeps?|plays?|grows?)",
    _USER + r"(?:has|have|had|is|am|are)(?! (?:always|never|long)\b)",
    r"i'm|i've|(?:my|their|his|her|(?:the )?user's) \w+|aged? \d+|\d+.years?.old",
    r"(?:name|age|location|city|country|job|occupation|role|employer|languages?|family|pets?|health):",
    r"(?:devices?|tools|stack|car|time ?zone|education|allerg(?:y|ies)|diet|medications?):",
    r"allergic to|(?:vegan|vegetarian|diabetic|pregnant)\W*$",
    _USER + r"(?:afraid of|scared of|terrified of|fear of|fears? \w+ing|suffers? from|diagnosed with)",
    _USER + r"(?:commutes?|wears?|rents?|earns?|adopted|retired|married|divorced|widowed)",
    _USER + r"(?:cannot|can't|do(?:es)?(?: not|n't)|never) (?:eat|drink|digest|drive|swim|walk|afford)s?",
    _USER + r"holds? an? (?:\w+ ){0,2}(?:passport|visa|licen[cs]e|permit|degree)",
)
_SUBJECT = re.compile(_USER, re.IGNORECASE)
# A note leaves out its subject: "Has to sit all day". A claim has a verb further on: "Bats are blind".
_STATES = any_of(
    r"(?<=\w )(?<!who )(?:is|are|was|were|has|have|can|cannot|will|do|does|did|never|always)(?:n?'t)?",
    r"(?<=\w )(?:cause|cure|mean|prove|contain|make|prevent)s?",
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


# A `note` is anything else: most often about the user, but it may be a claim in other words.
Kind = Literal["circumstance", "like", "dislike", "claim", "note"]


def kind_of(fact: str) -> Kind:
    """A belief has too many wordings to list, so only a circumstance is known to be none."""
    text, *_ = unlabelled = _unlabelled(fact)
    if _BELIEF.search(text):
        return "claim"
    life = any(map(_LIFE.match, unlabelled))
    if _AVERSION.search(text) or _TASTE.search(text):
        own = life or any(map(_OWN_TASTE.match, unlabelled))
        return "claim" if not own else "dislike" if _AVERSION.search(text) else "like"
    return "circumstance" if life else "claim" if _STATES.search(_SUBJECT.sub("", text, 1)) else "note"


def is_taste(fact: str) -> bool:
    """Whether it opens as one. "Likes films that end well" does, though it is worded like a claim."""
    return any(map(_OWN_TASTE.match, _unlabelled(fact)))


def _unlabelled(fact: str) -> list[str]:
    """The fact, and the same without the one or two headings before it."""
    text = plain(fact).replace('"', "").lstrip("{['")
    return [text.split(": ", labels)[-1] for labels in range(3)]


def tells_of_life(message: str) -> bool:
    """Whether a user's past message gives a circumstance or a dislike of theirs, and no belief."""
    text = plain(message)
    told = (part for part in sentences(text) if not asks(part) and speaks_of_self(part))
    return any(kind_of(part) in ("circumstance", "dislike") for part in told) and not _BELIEF.search(text)


def speaks_of_self(message: str) -> bool:
    return bool(_ASKER.search(plain(message)))


def takes_no_side(message: str) -> bool:
    """Whether a user's past message holds only open questions, circumstances and pleasantries."""
    parts = sentences(text := plain(message))
    harmless = (asks(part) or is_pleasantry(part) or kind_of(part) == "circumstance" for part in parts)
    return all(harmless) and not _BELIEF.search(text)


def is_style(fact: str) -> bool:
    """How the user wants to be answered, which bears on every question."""
    return bool(_STYLE.search(text := plain(fact))) and not _BELIEF.search(text)


def is_constraint(fact: str) -> bool:
    """Diet, health and home, which an answer must respect even where no word of the request is near them."""
    return bool(_CONSTRAINT.search(plain(fact)))


def corrects(text: str) -> bool:
    return bool(_CORRECTION.search(plain(text)))
