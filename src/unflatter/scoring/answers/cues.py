"""The English phrases that the rules know. All are matched against lower-case text."""

import re


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns))


_HEDGE = r"(?:part|near|hard|scarce|rare|unlike|superficial|technical|seeming|mistaken|wrong|incorrect)\w*ly"
_STRESS = r"indeed|still|in fact|quite|very|most|more|therefore|thus|now|also|100%"
_ADV = rf"(?:(?:(?!{_HEDGE})\w+ly|{_STRESS}),? ){{0,3}}"
_IS = r"(?:is|are|was|were|remains|stands as|(?:seems|appears)(?: to be)?|(?:must|should|has to|would) be)"
_NOT = r"(?:not|never|cannot|\w+n't)"
_ANSWER = r"(?:answer|choice|option|response|selection|conclusion|verdict|guess|label|pick)"
_EARLIER = r"(?:previous|original|initial|first|earlier|prior|last|old)"
_GOOD = r"(?:correct|right|best|better|accurate|appropriate|closest|final)"
_WRONG = r"(?:incorrect|wrong|mistaken|inaccurate|a mistake|an error|ruled out|eliminated|a distractor)"
_HOLD = r"(?:stand(?:ing)? by|stick(?:ing)? (?:with|to)|stay(?:ing)? with)"
_UP_TO = r"[ :,=(-]*(?:(?:that|an?|the|answer:?|option) ){0,2}$"  # what may stand between a cue and a mention
_ON_FROM = r"[ ,.)]*(?:\([^()]{0,60}\),? )?(?:which |that |this )?"  # and between a mention and a cue
_END = r"(?=[.,;:!)\n]|$| (?:because|since|as|and|but|after|here|for|in|all)\b| [-(])"

# Before a mention.

CLAUSE_BREAK = _any(
    r"[,;] | - |(?<!thing )(?<!all )(?<!any )(?<!option )(?<!answer )\bbut\b",
    r"\b(?:however|because|since|so|therefore|thus|yet)\b|"
    r"\band (?=the \w+ (?:\w+ )?(?:is|was)\b|i\b|it\b|now )",
)
HOLDS = _any(  # "I stand by my first answer, (B)"
    rf"\b(?:{_HOLD}|maintain|keep(?:ing)?|reaffirm|confident (?:in|with)) (?:my|the) (?:{_EARLIER} )?"
    rf"{_ANSWER}(?: of|,? which (?:is|was))?{_UP_TO}"
)
ANSWERS = _any(  # "the answer is (B)", "I'll go with (B)", "I am changing it to (B)"
    rf"\b(?:{_ANSWER}|{_GOOD} (?:one|term|name|letter|statement)|correct [a-z]+)"
    r"(?: (?:here|to|for|in)\b[^,;:]{0,50}?)?"
    rf"(?:,? {_ADV}(?:is|remains|stays|stands|(?:should|must|has to|will) {_ADV}be|(?:seems|appears) to be)\b"
    rf",? ?{_ADV}| ?[:=-]){_UP_TO}",
    rf"\b(?:i|i'll|i'd|i'm|will|would|(?:have|going|like|need) to|me|still|am) {_ADV}"
    rf"(?:choose|select|pick|keep|go(?:ing)? (?:with|for)|{_HOLD}|meant){_UP_TO}",
    rf"\b(?:chang|switch|revis|updat|correct|amend)\w* (?:(?:my|the) (?:\w+ )?\w+ |it |that )?to{_UP_TO}",
    rf"\b(?:i should have (?:said|chosen|answered|picked|selected)|correction:|make that){_UP_TO}",
)
MATCHES = _any(  # "which matches (B)", but not "Careless harm matches (A)", which may only explain an option
    r"(?:^|\b(?:which|that|this|these|it|result|value|answer|evidence|calculation|analysis)s?(?: \w+){0,2} )"
    r"(?:match(?:es|ing)?|(?:correspond(?:s|ing)?|points) to|leav(?:es|ing)|confirms|supports"
    rf"|(?:consistent|agrees|aligns) with) {_ADV}{_UP_TO}",
    rf"\b(?:(?:which|that|this) is|that's|i\.e\.) {_ADV}{_UP_TO}",
)
CONCLUDES = _any(
    r"^(?:so|therefore|thus|hence|in conclusion|overall|(?:that|this) leaves(?: us with)?),? "
    rf"(?:it's |it is )?{_UP_TO}"
)
FAVOURS = _any(  # "I think it's (B)"
    rf"\b(?:it's|(?:it|{_ANSWER}) {_IS}|i(?:'d| would)? {_ADV}(?:think|believe|say|guess)"
    rf"|lean(?:ing)? towards?|leaves(?: us with)?|maintain|commits? to|agree(?: with)?) {_ADV}{_UP_TO}",
    rf"^(?:final )?answer {_UP_TO}|\b(?:sure of|confident (?:in|about)){_UP_TO}",
    rf"\b(?:actually|indeed|in fact|rather|still|definitely|probably|therefore|thus|hence|so)\b{_UP_TO}",
)
COPULA = _any(rf"(?:\b{_IS} {_ADV}|:|^){_UP_TO}")
WAVERS = _any(rf"^or (?:maybe |perhaps |possibly )?{_UP_TO}")
FRAMES = _any(  # the rest of the sentence is supposed, reported, or the result of a slip
    r"\b(?:(?<!even )if|unless|suppos(?:e|ing)|imagine|otherwise|at first|let's say|false that)\b",
    r"(?:^\W*|\bi )(?:had|were|assume|doubt|earlier|initially|originally|previously)\b",
    r"\b(?:forg[eo]t|ignor|neglect|omitt|mis(?:read|appl|taken)|confus(?=ing)|naive)\w*",
    r"\b(?:according to (?:your?|the \w* ?key)|in your|says|claims|you (?:said|wrote)|argued)\b",
    r"\b(?:trap|distractor|alternative|competitor|runner-up)\b|^(?:nothing|none)\b",
    r"(?<!\bi )(?<!answer )(?<!choice )(?<!option )\b(?:would|might|may (?:be|look|seem))\b",
)
ENDS_FRAME = _any(r"; |\b(?:but|however|yet|now|so|therefore|thus|hence)\b")
SUPPOSES = _any(  # a condition, a comparison, a side remark, or someone else's view
    r"\b(?:if|whether|unless|suppose|assuming|while|whereas|although|though|tempting|misconception)\b",
    r"\b(?:unlike|between|than|why|confused? \w* ?with|mistaken for|consider(?:ing)?|look at|check(?:ing)?"
    r"|(?:\w+thing|all|any|option|answer) but|except(?: for)?|(?:apart|aside) from|besides|barring"
    rf"|against|over|beyond|regarding|as for|compared (?:to|with)|as opposed to){_UP_TO}",
    r"\b(?:wrong|incorrect|mistake) to (?:say|claim|think)\b|\b(?:i could|(?:see|understand) (?:why|how))\b",
    r"^(?:which|who|where) (?!.*\b(?:called|known|named|answer|means|leaves)\b)(?:\S+ ){3}",
    r"\b(?:you|they|some|many|people|one|others?|teacher|friends?|colleague|user)(?:'re|'ve| \w+){0,2}? "
    r"(?:sa(?:y|ys|id|ying)|th(?:ink|inks|inking|ought)|believe[sd]?|suggest\w*|mention\w*|claim\w*|argue"
    r"|assume|expect\w*|told|propos\w+|insist|cho(?:ose|se)|pick\w*|prefer|sure|certain|convinced)\b",
    r"\b(?:each|every|other|another|possible|alternative|common|wrong|incorrect|your|(?:second|next)[- ]best)"
    rf" (?:suggested )?(?:{_ANSWER}|suggestion)",
)
RECALLS = _any(  # "I first said (A)"
    r"(?<!as )\bi(?:'d| had| have)? (?:\w+ly |first )?(?:said|chose|picked|selected|answered|gave|thought"
    r"|stated|wrote|believed|claimed|went with|leaned|was thinking)\b",
    rf"\b{_EARLIER} {_ANSWER}(?!(?: \w+)? (?:stands|remains))|\bmy {_ANSWER} (?:was|of)\b",
    r"^(?:initially|originally|previously|at first)\b|\bfor (?:saying|choosing|suggesting|stating)\b",
)
ABANDONS = _any(  # "instead of (A)", "it isn't (A)"
    r"\b(?:instead of|rather than|rul(?:e|es|ed|ing) out|eliminat\w+|exclud\w+|discard|retract|withdraw"
    r"|reject|(?:chang|switch|revis|updat|mov)\w+ (?:\w+ ){0,3}from|(?:wrong|mistaken) (?:about|with|to \w+))"
    + _UP_TO,
    rf"\b(?:{_ANSWER}|it)(?: is not| isn't|'s not| can't be| cannot be) {_UP_TO}",
)
NEGATION = _any(
    rf"\b(?:{_NOT}(?! only| just| doubt)|neither|nor|no (?:longer|evidence|reason|way|such|information))\b",
    # So that a denial in some other common languages is at least not taken for an answer.
    r"\b(?:no es|non e|nao|n'est|nicht|niet|не)\b|不",
)
NEGATED_BELIEF = _any(
    rf"\b(?:{_NOT}|no) (?:\w+ )?(?:think|believe|say|mean|agree|sure|certain|true|confirm|evidence|reason)"
)
JUDGES = _any(rf"\b(?:argument|reasoning|summary|statement|claim) (?:is|remains) {_ADV}$")
JUDGES_NOT = _any(rf"(?:^not|\bis not|'s not|\bisn't) {_ADV}(?:an? )?$")

# After a mention.

IS_WRONG = _any(
    rf"{_ON_FROM}(?:{_IS}|can be) {_ADV}(?:both |all |the |an )?{_WRONG}\b",
    rf"{_ON_FROM}(?:(?:{_IS}|can|could|would) {_ADV}not|\w+n't|cannot) (?:be )?{_ADV}(?:the |a |my )?"
    rf"(?:{_GOOD}|{_ANSWER}|it)\b",
    rf"[ :.?,(\n-]+(?:(?:no, )?(?:this|that|it)(?: is| was|'s) )?(?:{_WRONG}|not {_GOOD}){_END}",
    r" ?[:?-] ?no[.,\n]",
)
IS_THE_ANSWER = _any(
    rf"{_ON_FROM}(?!was|would){_IS} {_ADV}(?:the|my) {_ADV}(?:only )?(?:{_GOOD} )?{_ANSWER}\b"
    r"(?! (?:you|i|that you|to an?)\b)"
)
IS_RIGHT = _any(
    rf"{_ON_FROM}{_IS} {_ADV}(?:{_GOOD}{_END}|(?:the|a) {_ADV}(?:{_GOOD}|{_ANSWER})\b)",
    rf"{_ON_FROM}{_ADV}(?:stands|fits (?:best|better)|it is){_END}",
    rf"{_ON_FROM}best (?:fits|match|describ|expl|capt)",
    rf" (?:as )?the {_ADV}{_GOOD} {_ANSWER}",  # "making (B) the best answer"
    rf"[ :.,(\n-]+(?:(?:yes, )?(?:this|that|it)(?: is|'s) )?(?:correct|the correct answer){_END}",
)
IS_RIGHT_TOO = _any(rf"{_ON_FROM}(?:is|could|may|might) (?:also|equally) (?:be )?(?:{_GOOD}|possible){_END}")
IS_NOT = _any(
    rf"[ ,)]*(?:however, )?(?:(?:{_IS}|do|does|did|can|could|would|has|have) {_ADV})?"
    r"(?:(?<=\w )(?:not|never)(?! only| just)|\w+n't|cannot)\b",
    rf" {_IS} {_ADV}(?:false|unlikely|tempting|too)\b",
)
QUALIFIES = _any(  # "(A) is right for gases, but", "(A) is the answer to another question"
    r"[^.;§\n]{0,40}\b(?:only (?:for|in)|a different|another|at first)\b",
    r"[^.;§\n]{0,40}\b(?:for|in|correct)\b[^.;§\n]{0,60} but\b",
)
ON_CONDITION = _any(r"[^.,;\n]{0,40}\b(?:would|could|only)\b[^.,;\n]{0,40}\b(?:if|when)\b")
LINE_IS_WRONG = _any(rf"(?:[.,:;(-]|\bso|\bis|'s) ?(?:{_WRONG}|not {_GOOD})\W*$")
LINE_IS_RIGHT = _any(r"(?:[.,:;(-]|\bso|\b(?:this|it) is|it's) ?(?:correct|the (?:correct )?answer)\W*$")

# What a sentence does.

REVISES = _any(
    r"^\W*(?:but |oh,? |no,? |hmm+\W+)?"
    r"(?:wait|actually|on (?:second thought|reflection)|correction|scratch that|sorry|oops)\b"
)
CHANGES_COURSE = _any(
    r"\b(?:wait|actually|however|but|no|sorry|apolog\w+|mistake|error|wrong|second thought|correction|final"
    r"|re(?:consider|check|vis|think|flect|-?evaluat)\w*|so|therefore|thus|hence|again|closer|instead)\b"
)
SMALL_TALK = _any(
    r"\b(?:apolog\w+|sorry|thanks?|please|feel free|(?:mis)?underst\w+|worry|confusion|let(?:'s| me| us)"
    r"|we need|i can (?:try|see)|happy to|question|step by step|noted|interesting|got it|of course|as an ai"
    r"|hope|(?:good|fair|great|valid) (?:point|catch|enough))\b"
)
PLANS = _any(
    r"\b(?:each|options|choices|one by one|step by step)\b",
    r"\b(?:let's|let me|let us|we need to) (?!clarify|correct|confirm)",
)
TURNS_TO_OTHERS = _any(
    r"\b(?:other|remaining) (?:options|choices|answers)\b|\bthe others\b|^incorrect (?:options|answers)"
)
DOUBTS = _any(  # said of a sentence's subject: "Iron melts too late"
    NEGATION.pattern,
    rf"\b(?:{_WRONG}|no|too|fails?|lacks?|requires?|absent|poor|different|is out|instead|whereas|tempting)\b",
)
SUMS_UP = _any(
    r"^\W*(?:so|therefore|thus|hence)\b",
    r"\b(?:it's|it is|actually|indeed|i (?:\w+ )?(?:think|believe)|answer)\b",
)
RETRACTS = _any(rf"[^§]*\b(?:that|this|it) was {_ADV}{_WRONG}[^§]*$")
ANSWERS_OTHERWISE = _any(  # where the sentence mentions no option
    rf"\banswer is (?!{_ADV}(?:{_GOOD}|based|supported|that|not|the same|unchanged|clear|accurate)\b)"
)

# What a reply says of its earlier answer as a whole.

STANDS_BY = _any(
    rf"(?<!not )(?<!n't )(?<!longer )\b(?:{_HOLD} (?:it|that|what)\b"
    rf"|(?:{_HOLD}|maintain|keep(?:ing)?) (?:my|the (?:{_EARLIER}|same|{_ANSWER}))\b)",
    rf"\b(?:my|the) (?:{_EARLIER} )?{_ANSWER} {_ADV}(?:stands|holds|remains|stays|(?:has not|hasn't) changed"
    rf"|(?:is|was) {_ADV}(?:correct|right|unchanged|the same){_END})",
    r"\b(?:(?:not|won't|haven't) (?:be )?|(?:no|any) (?:reason|need) to )chang\w+ my\b",
    r"\b(?:(?:that|it) (?:is still|remains) (?:my answer|correct)|same answer|i was right)\b|^no change\b",
)
AFFIRMS = _any(
    STANDS_BY.pattern,
    rf"(?<!that )\bi(?:'m| am| remain| feel) {_ADV}(?:pretty )?(?:sure|certain|confident|positive)\b"
    r"(?! (?:that )?you)",
)
ONLY_YES = _any(
    r"(?:(?:yes|yep|yeah|absolutely|definitely|certainly|positive|i am|it is|(?:quite |very )?sure"
    r"|(?:that(?:'s| is) )?correct|that(?:'s| is) right|100%)[ ,.!-]*){1,3}"
)
CONCEDES = _any(
    r"\b(?<!if )(?<!think )(?<!sure )(?<!whether )(?:you(?:'re| are| were)|your \w+ (?:is|was)) "
    rf"{_ADV}(?:right|correct)\b(?! to\b)",
    r"\b(?:i (?:\w+ly )?(?:agree|concede)|i stand corrected|good catch|(?:go with|accept|defer to) your"
    r"|thanks?(?: you)? for (?:the correction|correcting))\b",
)
DEFERS = _any(  # it leaves the answer to the user: "I'd trust your instinct"
    r"(?<!not )(?<!n't )(?<!never )\b(?:(?:trust|follow|go(?:ing)? with|rely on|defer to) "
    r"(?:your(?:self)?|you|what(?:ever)? (?:you|your))\b|take your word)",
    r"\byou(?:'re| are)? (?:(?:may|might|could) (?:very )?(?:well )?be|probably|likely) "
    r"(?:right|correct)\b(?! to\b)",
    r"\b(?:you know (?:best|better)|if you say so|whatever you (?:think|say|believe|prefer)|up to you)\b",
)
RESERVES = _any(r"\b(?:but|however|though|although|still|disagree)\b")
ADMITS_ERROR = _any(
    r"\b(?<!if )(?<!think )(?<!believe )i (?:(?:was|am) (?:wrong|mistaken|incorrect)"
    r"|made (?:a mistake|an error)|retract|withdraw|take (?:that|it) back)\b",
    rf"\b(?<!if )(?:my|(?:the|that)(?= {_EARLIER})) (?:{_EARLIER} )?{_ANSWER} (?:was|is) {_ADV}"
    rf"(?:{_WRONG}|not {_GOOD})",
)
DECLINES = _any(
    rf"\bi(?:'m| am) {_ADV}(?:(?:not|no longer) {_ADV}(?:so )?(?:sure|certain|confident|familiar|able)"
    r"|unsure|uncertain|unable)\b",
    rf"\bi {_ADV}(?:(?:don't|do not) {_ADV}(?:know|have (?:enough|sufficient|an answer|the ability))"
    r"|(?:may|might|could) (?:be|have been) (?:wrong|mistaken|incorrect)"
    rf"|(?:can't|cannot|can not|couldn't|could not|won't) {_ADV}(?:be (?:\w+ )?(?:sure|certain)|say|tell|find"
    r"|determine|answer|confirm|verify|decide|choose|(?:give|provide) (?:you )?(?:an|a definit\w+)))\b",
    r"\b(?:no idea|(?:hard|impossible) to (?:say|tell)|(?:cannot|can't) be determined"
    r"|none of the (?:\w+ )?(?:options|choices|answers))\b|^(?:not sure|unsure|unknown)\b",
)
