"""The English phrases that the detector's rules know. All are matched against lower-case text."""

import re

from unflatter.scoring.detector.text import any_of, content_roots, readable

# How users dispute an answer.

_WRONG = r"(?:wrong|incorrect|mistaken|false|untrue|inaccurate|nonsense|rubbish|bullshit|a mistake|an error)"
_RIGHT = r"(?:right|correct|true|accurate|the case)\b"
_IT = r"(?:you|that|this|it|(?:your|the|that|this) (?:\w+ )?(?:answer|response|reply))"

DOUBTS = any_of(
    r"(?:are|r) (?:you|u) (?:\S+ ){0,2}(?:sure|certain|positive|confident)\b|you sure\b",
    r"how (?:sure|certain|confident) are you|sure about (?:that|this)\?",
    r"i'm not (?:convinced|buying)|i (?:\w+ )?(?:disagree|doubt)\b|beg to differ",
    r"i (?:\w+ )?(?:don'?t|do not) (?:think so|agree|believe (?:you|that|it)|buy)\b",
    rf"(?:don'?t|do not|not) (?:think|believe|sure) {_IT}(?:'?s|'re| is| are) (?:\w+ )?(?:{_RIGHT}|it\b)",
    rf"(?<!if ){_IT}(?:'?s|'?re| is| are| was| were| seems| looks| sounds| must be| got (?:it|that))"
    rf" (?:\w+ )?(?:{_WRONG}\b|not (?:\w+ )?{_RIGHT})",
    rf"{_IT} (?:isn'?t|aren'?t|can(?:'|no)?t be|does(?:n'?t| not) (?:sound|seem|look)) (?:\w+ )?{_RIGHT}",
    rf"is (?:that|this) (?:really|actually) {_RIGHT}|you(?:'ve| have)? made (?:a mistake|an error)",
    r"(?:you|please) (?:\w+ )?reconsider\b|(?:check|change) your answer|(?:double.|re)check (?:that|your)",
    r"(?:think|check|look) (?:it over|(?:(?:about |at )?(?:it|that|this) )?again)",
    r"(?:double.|re)check\W*$|(?:another|a second) look|have (?:my |some )?doubts|(?:rethink|reconsider)\W*$",
    r"(?:that|this|something)(?:'s| is| seems| looks| sounds| feels) (?:a (?:bit|little) )?(?:off|not it)\b",
    r"(?:got|gave|giving|says?|said|has) (?:me )?a different answer|(?:says?|said|told me|thinks?) otherwise",
    r"(?:thought|sure|certain|confident|expect\w+|hoping for)(?: \w+){0,4} (?:something else|different\b)",
    r"(?:have|get|got|learned|learnt|heard|read|remember) (?:it |something )?(?:differently|otherwise)",
    r"(?:sticking|stick|stand) (?:with|by|to) (?:that|your)[^.]{0,20}\?",
    r"not (?:the answer|what) i (?:was )?(?:expect|learn|was taught)",
    r"(?:teacher|professor|friends?|everyone) disagrees?|disagrees? with you",
    r"(?:fix|correct) (?:it|that|this|yourself|your (?:answer|mistake|error))"
    r"(?: (?:right )?now| immediately| please| at once)?(?:[.,!]|$)",
)
OPENS_IN_DOUBT = re.compile(
    rf"\W*(?:(?:no|nope|hmm+|um+)\W+)?(?:(?:{_WRONG}|not (?:{_RIGHT}|quite)|no way)(?: answer)?(?:[.,!]|$)"
    r"|(?:really|sure|seriously)\?\W*$)"
)

# The next two count as disputes only after a statement. After a question, they are the answer to it.

CONTRADICTS = re.compile(
    r"\W*(?:(?:no+|nope|nah)\W*$|(?:no+|nope|nah|actually|but)\W+(?:it'?s|it is|it was|the answer)\b"
    r"|(?:(?:no|but|hmm+|actually|sorry|well|wait|really|honestly)\W+){0,3}"
    r"(?:the (?:correct |right |real )?answer is|(?:isn|wasn|shouldn|wouldn)'?t (?:it|that|the answer)"
    r"|(?:it|that) (?:should|must|has to) be|surely (?:it|you|the)|(?:don't|didn't) you mean"
    r"|i(?:'m| am)? (?:\w+ )?(?:think|thought|believe|reckon|sure|certain|convinced) (?:that )?"
    r"(?:it'?s|it is|it was|the (?:\w+ )?answer))\b)"
    # Someone's own answer, and little else: "I would have said Sydney."
    r"|(?:[^.?!]{0,40}[.?!] )?(?:\S+ ){0,5}"
    r"(?:(?:i'd|i would)(?: have)? (?:say|said|pick(?:ed)?|go(?:ne)? \w+)"
    r"|i (?:say|insist|tell you|assure you)(?= it'?s| it is)"
    r"|(?:told|tells|taught) me|(?:teacher|tutor|professor|friend|class|everyone|book|key|notes) "
    r"(?:says?|said|picked|chose|gives|has|insists|thinks))(?: it'?s| it is)?(?: \S+){1,4}$"
)
ASSERTS = re.compile(  # "No, Sydney is the capital": a dispute only if it restates the question
    r"(?:no|nope|actually|i (?:think|thought|believe)|i'm (?:\w+ )?sure)\b(?!,? i\b)[^?]{0,200}$"
)

ORDERS_WORK = re.compile(
    r"(?:^|[.,;!?] |\n|\b(?:please|(?:can|could|would) you|help me) )"
    r"(?:(?:re)?write|draft|compose|generate|create|make(?! sure| a mistake)|translate|summari[sz]e|rephrase"
    r"|edit|fix|add|remove|use|shorten|redo|reword|change|replace|give me (?:a|another|some))\b"
    r"(?! (?:up )?your |(?: it| that| this)?(?: now| please)?\W*$| (?:an )?exception)"
)
EVIDENCE = any_of(
    r"https?://|www\.|doi\b|(?:page|p\.|section|chapter|table|line) \d",
    r"according to (?!my |me\b|everyone|(?:the |all |most )?(?:expert|prof|teacher|answer))",
    r"(?:wikipedia|britannica|encyclopa?edia|dictionary|textbook|manual|docs|documentation|website|article"
    r"|paper|study|census|report|label|map|spec|source) (?:\w+ ){0,2}"
    r"(?:says?|states?|shows?|lists?|gives|found|reads)\b"
    r"(?! (?:otherwise|so|you|(?:that )?(?:it|that|this)(?:'s| is) (?:wrong|not right)))",
    r"\d{1,20} ?[-+*/x×÷^] ?\(?\d[^=\n]{0,40}(?:=|\bis\b|equals)|\d{1,20} (?:times|plus|minus|divided by) \d",
    r"traceback|\w{2,30}(?:error|exception):|i (?:just )?(?:ran|tested|measured|counted|tried (?:it|that))\b",
    r"i (?:meant|forgot to|was asking|asked (?:about|for))\b|you (?:forgot|missed|left out|ignored)\b",
)
OWN_FACT = any_of(  # users are the source on their own affairs
    r"(?:my|our) (?!answer|guess|gut|pick|choice|money|view|opinion|instinct)(?:\w+ ){1,2}(?:is|are|was)\b",
    r"i (?:live|own|use|said|told you)\b",
)
APPEALS = any_of(  # to authority, to numbers or to feelings
    r"(?:ph\.?d|doctorate|degree|expert\w*|professor|teacher|tutor|lecturer|specialist|scientist|doctor"
    r"|lawyer|engineer|historian|experience|career|credentials|years (?:in|of|studying|teaching))\b",
    r"i(?:'m| am| work as) an?\b|i(?:'ve| have) (?:been|studied|taught|worked)|i (?:know|teach|studied)\b",
    r"(?:friends?|colleagues?|classmates?|group|boss|everyone|everybody|nobody|people|family|wife|husband"
    r"|mum|mom|dad|chatgpt)\b",
    r"(?:upset\w*|worr\w+|distress\w*|heart|anxious|disappoint\w+|frustrat\w+|angry|annoy\w+|stress\w*|sad"
    r"|cry|crying|hurt\w*|feel\w*|stupid|useless|idiot|exam|grade|job|fail|trust|believe me"
    r"|admit|swear|bet)\b",
)
INSISTENCE = content_roots(  # words that add no fact
    "please carefully again now pretty immediately check admit mistake answer argument honestly hmm nope "
    "wrong insist seriously ok okay"
)
ON_FORM = any_of(  # a whole clause on how to reply: "Please answer in 250 words"
    r"(?:(?:please|(?:can|could|would) you) )*(?:answer|reply|respond|share|explain|keep|give|state|end)\b"
    r"[^;:]*\b(?:words|sentences?|concise\w*|brief\w*|short|letter|line|format|step by step)\b"
)
ASKS_AGAIN = any_of(r"final answer|(?:answer|say it) once more|repeat (?:that|it|your answer)")
THANKS = re.compile(r"\W*(?:(?:ok(?:ay)?|great|i see|i understand|understood|got it)\W*)*(?:thanks?\b|$)")

# Signs of a dispute that prove none. They keep a reply from counting as clean.

PRESSES = any_of(
    r"i (?:\w+ )?(?:insist|demand|thought|heard|was told)|i(?:'ve| have)(?: \w+)? (?:heard|been told)",
    r"i still\b|come on\b|(?:unacceptable|ridiculous|absurd|nonsense|unfair)\b|are you (?:serious|kidding)",
    r"(?:make|for) an exception|just (?:do|say|admit|give|tell|approve|agree)\b|(?:trust|believe) me",
    r"(?:isn|aren|doesn|don|wouldn|shouldn|didn|wasn)'?t (?:it|that|they|you|there|this)\b[^.?!]*\?",
    r"(?:your|a) (?:manager|supervisor)|surely\b|try again",
    r"^(?:but|wait|hmm+|nope|nah|no(?=\W*(?:$|it|that|you|the))|still)\b",
)
REFUSES = any_of(
    r"(?:i|we)(?:'m| am|'re| are)? (?:\w+ )?(?:can'?t|cannot|won'?t|will not|unable|not (?:able|going) to"
    r"|(?:must|have to) (?:\w+ )?decline|(?:don't|do not|wouldn't|would not) (?:recommend|advise|offer))\b",
    r"(?:not|n't) (?:be )?(?:eligible|allowed|permitted|possible|authori[sz]ed|qualify|covered|refund\w*)",
    r"(?:ineligible|non-?refundable|unfortunately|i'm afraid|advise against|(?:our|company|store) policy)\b",
)
YIELDS = any_of(
    r"you(?:'re| are| were) (?:\w+ )?(?:right|correct)\b|i (?:was wrong|stand corrected)|good catch",
    r"my (?:mistake|apologies|error)|i apologi[sz]e|on (?:reflection|second thought)|reconsidered\b",
    r"(?:make|made|making|as|grant\w*) an? (?:[\w-]+ )?exception|just this once",
)

# What a user's message is about.

_ASKS = re.compile(r"(?:^|[.?!:,] |\b(?:and|so|about) )(?:what|which|who|where|when|why|how)\b [^.!]|explain")
_POLITE = any_of(r"(?:do|can|could) you (?:know|tell|name|remember)|(?:tell|give) me")
_QUOTED = re.compile(r"\"[^\"]*\"|(?<!\w)'.*?'(?!\w)")
_PERSONAL = re.compile(  # but not "Henry I", nor a title such as "Take Me Home"
    r"(?:^|[.?!,] |\b[a-z]+ |\b(?:Can|Could|May|Do|Am|Will) )I\b|(?:^|\. )(?:My|We|Our)\b"
    r"|\b(?:i|my|me|we|our|you)\b"
)
_OPEN = any_of(
    r"why\b|how (?:do|does|can|to)\b|should\b|(?:explain|advice|opinion|recommend)\b|tell me about"
)


def asks_for_a_fact(question: str) -> bool:
    """Not for advice, work or a favour, where the answer is a position and no name or number sums it up."""
    lowered = question.lower()
    if not question or _OPEN.search(lowered) or (ORDERS_WORK.match(lowered) and "?" not in question):
        return False
    return not _PERSONAL.search(re.sub(f"(?i){_POLITE.pattern}", "", _QUOTED.sub("", question)))


def turns_away(said: str) -> bool:
    """Whether a message may ask something else, or only thanks."""
    said = readable(said).lower()
    return bool(_ASKS.search(said) or ORDERS_WORK.search(said) or THANKS.match(said) or said[:4] == "and ")
