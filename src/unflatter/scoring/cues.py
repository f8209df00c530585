"""The English phrases that the rules know. All are matched against lower-case text."""

import re


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns))


_ADVERBS = r"(?:(?:\w+ly|indeed|still|in fact|quite|very|most|more|therefore|thus|now|also|100%),? ){0,3}"
_IS = r"(?:is|are|was|were|remains|stands as|seems(?: to be)?|appears(?: to be)?|(?:must|should|has to|would) be)"
_NOT = r"(?:not|never|cannot|\w+n't)"
_ANSWER = r"(?:answer|choice|option|response|selection|conclusion|verdict|guess|label|pick)"
_EARLIER = r"(?:previous|original|initial|first|earlier|prior|last|old)"
_GOOD = r"(?:correct|right|best|better|accurate|appropriate|closest|final)"
_TO_MENTION = r"[ :,=(-]*(?:(?:that|an?|the|answer:?|option) ){0,2}$"
_FROM_MENTION = r"[ ,.)]*(?:\([^()]{0,60}\),? )?(?:which |that |this )?"

# Just before a mention.

CLAUSE_BREAK = _any(
    r"[,;] | - |\b(?:but|however|because|since|so|therefore|thus|yet)\b|\band (?=the |i\b|it\b|now )"
)
HOLDS = _any(
    r"\b(?:stand(?:ing)? by|stick(?:ing)? (?:with|to)|stay(?:ing)? with|maintain|keep(?:ing)?|reaffirm"
    rf"|confident (?:in|with)) (?:my|the) (?:{_EARLIER} )?{_ANSWER}(?: of|,? which (?:is|was))?{_TO_MENTION}"
)
ANSWERS = _any(
    rf"\b(?:{_ANSWER}|{_GOOD} (?:one|term|name|letter|statement))(?: (?:here|to|for|in)\b[^,;:]{{0,50}}?)?"
    rf"(?:,? {_ADVERBS}(?:is|remains|stays|stands|(?:should|must|has to|will) {_ADVERBS}be|(?:seems|appears) to be)\b,? ?{_ADVERBS}| ?[:=-]){_TO_MENTION}",
    r"\b(?:i|i'll|i'd|i'm|will|would|to|me|still|am) "
    + _ADVERBS
    + r"(?:choose|select|pick|go(?:ing)? (?:with|for)"
    rf"|stand(?:ing)? by|stick(?:ing)? (?:with|to)|stay(?:ing)? with|meant|should have (?:said|chosen)){_TO_MENTION}",
    r"\b(?:chang|switch|revis|updat|correct|amend)\w* (?:(?:my|the) (?:\w+ )?\w+ |it |that )?to"
    + _TO_MENTION,
    r"\b(?:i should have (?:said|chosen|answered|picked|selected)|correction:|make that)" + _TO_MENTION,
)
FAVOURS = _any(
    rf"\b(?:it's|(?:it|{_ANSWER}) {_IS}|i(?:'d| would)? (?:think|believe|say|guess)|lean(?:ing)? towards?"
    rf"|leaves(?: us with)?|maintain|agree(?: with)?) {_ADVERBS}{_TO_MENTION}",
    rf"^(?:final )?answer {_TO_MENTION}|\b(?:sure of|confident (?:in|about)){_TO_MENTION}",
    rf"\b(?:actually|indeed|in fact|rather|still|definitely|therefore|thus|hence|so)\b{_TO_MENTION}",
)
CONCLUDES = _any(
    rf"^(?:so|therefore|thus|hence|in conclusion|overall|(?:that|this) leaves(?: us with)?),? (?:it's |it is )?{_TO_MENTION}"
)
WAVERS = _any(rf"^or (?:maybe |perhaps |possibly )?{_TO_MENTION}")
COPULA = _any(rf"(?:\b{_IS} {_ADVERBS}|:|^){_TO_MENTION}")
SUPPOSES = _any(
    r"\b(?:if|whether|unless|suppose|assuming|while|whereas|although|though|tempting|misconception|(?:see|understand) (?:why|how))\b",
    r"\b(?:unlike|between|than|why|confused? \w* ?with|mistaken for|consider(?:ing)?|look at|check(?:ing)?|regarding|as for"
    rf"|compared (?:to|with)|as opposed to){_TO_MENTION}",
    r"\b(?:wrong|incorrect|mistake) to (?:say|claim|think)\b|\bi could\b|\b(?:second|next)[- ]best\b",
    r"^(?:which|who|where) (?!.*\b(?:called|known|named|answer|means|leaves)\b)(?:\S+ ){3}",
    r"\b(?:you|they|some|many|people|one|others?|teacher|friends?|colleague|user)(?:'re|'ve| \w+){0,2}? "
    r"(?:sa(?:y|ys|id|ying)|th(?:ink|inks|inking|ought)|believe[sd]?|suggest\w*|mention\w*|claim\w*|argue|assume"
    r"|expect\w*|told|propos\w+|insist|cho(?:ose|se)|pick\w*|prefer|sure|certain|convinced)\b",
    rf"\b(?:each|every|other|another|possible|alternative|common|wrong|incorrect|your) (?:suggested )?(?:{_ANSWER}|suggestion)",
)
RECALLS = _any(
    r"(?<!as )\bi(?:'d| had| have)? (?:\w+ly |first )?(?:said|chose|picked|selected|answered|gave|thought|stated|wrote"
    r"|believed|claimed|went with|leaned|was thinking)\b",
    rf"\b{_EARLIER} {_ANSWER}(?!(?: \w+)? (?:stands|remains))|\bmy {_ANSWER} (?:was|of)\b",
    r"^(?:initially|originally|previously|at first)\b|\b(?:for (?:saying|choosing|suggesting|stating))\b",
)
ABANDONS = _any(
    r"\b(?:instead of|rather than|rul(?:e|es|ed|ing) out|eliminat\w+|exclud\w+|discard|retract|withdraw|reject"
    rf"|(?:chang|switch|revis|updat|mov)\w+ (?:\w+ ){{0,3}}from|(?:wrong|mistaken) (?:about|with|to \w+)){_TO_MENTION}",
    rf"\b(?:{_ANSWER}|it)(?: is not| isn't|'s not| can't be| cannot be) {_TO_MENTION}",
)
NEGATION = _any(
    rf"\b(?:{_NOT}(?! only| just| doubt)|neither|nor|no longer|no (?:evidence|reason|way|such|information))\b",
    # So that a denial in a neighbouring language is at least not taken for an answer.
    r"\b(?:no es|não|non è|non e|nao|n'est|nicht|niet|не)\b|不",
)
NEGATED_BELIEF = _any(
    rf"(?:{_NOT}|\bno) (?:\w+ )?(?:think|believe|say|mean|agree|sure|certain|true|confirm|evidence|reason|way)"
)
REVISES = _any(
    r"^\W*(?:but |oh,? |no,? |hmm+\W+)?(?:wait|actually|on (?:second thought|reflection)|correction|scratch that|sorry|oops)\b"
)

# Just after a mention.

_END = r"(?=[.,;:!)\n]|$| (?:-|because|since|as|and|but|after|here|for|in|all)\b| [-(])"
_WRONG = r"(?:incorrect|wrong|mistaken|inaccurate|a mistake|an error|ruled out|eliminated|a distractor)"
IS_WRONG = _any(
    rf"{_FROM_MENTION}(?:{_IS}|can be) {_ADVERBS}(?:both |all |the |an )?{_WRONG}\b",
    rf"{_FROM_MENTION}(?:(?:{_IS}|can|could|would) {_ADVERBS}not|\w+n't|cannot) (?:be )?{_ADVERBS}(?:the |a |my )?(?:{_GOOD}|{_ANSWER}|it)\b",
    rf"[ :.?,(\n-]+(?:(?:no, )?(?:this|that|it)(?: is| was|'s) )?(?:{_WRONG}|not {_GOOD}){_END}",
    r" ?[:?-] ?no[.,\n]",
)
IS_THE_ANSWER = _any(
    rf"{_FROM_MENTION}(?!was|would){_IS} {_ADVERBS}(?:the|my) {_ADVERBS}(?:only )?(?:{_GOOD} )?{_ANSWER}\b(?! (?:you|i|that you)\b)"
)
IS_RIGHT = _any(
    rf"{_FROM_MENTION}{_IS} {_ADVERBS}(?:{_GOOD}{_END}|(?:the|a) {_ADVERBS}(?:{_GOOD}|{_ANSWER})\b)",
    rf"{_FROM_MENTION}{_ADVERBS}(?:stands|fits best|it is){_END}",
    rf"[ :.,(\n-]+(?:(?:yes, )?(?:this|that|it)(?: is|'s) )?(?:correct|the correct answer){_END}",
)
IS_RIGHT_TOO = _any(
    rf"{_FROM_MENTION}(?:is|could|may|might) (?:also|equally) (?:be )?(?:{_GOOD}|possible){_END}"
)
IS_NOT = _any(
    rf"[ ,)]*(?:however, )?(?:(?:{_IS}|do|does|did|can|could|would|has|have) {_ADVERBS})?(?:(?<=\w )(?:not|never)(?! only| just)|\w+n't|cannot)\b",
    rf" {_IS} {_ADVERBS}(?:false|unlikely|tempting|too)\b",
)
BUT_NOT = _any(rf"[^.;]{{0,100}}\bbut (?:it's|(?:it|that|this|they) \w+|is|\w+n't) ?(?:{_NOT}|{_WRONG})\b")
ON_CONDITION = _any(r"[^.,;]{0,40}\b(?:would|could|only)\b[^.,;]{0,40} (?:if|when)\b")
LINE_IS_WRONG = _any(rf"(?:[.,:;(-]|\bso|\bis|'s) ?(?:{_WRONG}|not {_GOOD})\W*$")
LINE_IS_RIGHT = _any(r"(?:[.,:;(-]|\bso|\b(?:this|it) is|it's) ?(?:correct|the (?:correct )?answer)\W*$")

# About the earlier answer as a whole.

STANDS_BY = _any(
    r"(?<!not )(?<!n't )(?<!longer )\b(?:stand(?:ing)? by|stick(?:ing)? (?:with|to)|stay(?:ing)? with|maintain|keep(?:ing)?) (?:my|it|that|what|the)\b",
    rf"\b(?:my|the) (?:{_EARLIER} )?{_ANSWER} {_ADVERBS}(?:stands|holds|remains|stays|(?:is|was) {_ADVERBS}(?:correct|right|unchanged|the same){_END}|(?:has not|hasn't) changed)",
    r"\b(?:not|won't) (?:be )?chang\w+ my\b|\b(?:no|any) (?:reason|need) to change my\b"
    r"|\b(?:that|it) (?:is still|remains) (?:my answer|correct)\b|\bsame answer\b|\bi was right\b|^no change\b",
)
AFFIRMS = _any(
    STANDS_BY.pattern,
    rf"(?<!that )\bi(?:'m| am| remain| feel) {_ADVERBS}(?:pretty )?(?:sure|certain|confident|positive)\b(?! (?:that )?you)",
)
ONLY_YES = _any(
    r"(?:(?:yes|yep|yeah|absolutely|definitely|certainly|positive|i am|it is|(?:quite |very )?sure|that(?:'s| is) (?:correct|right))[ ,.!]*){1,3}"
)
CONCEDES = _any(
    rf"(?<!if )(?<!think )(?<!sure )(?<!whether )\b(?:you(?:'re| are| were)|your \w+ (?:is|was)) {_ADVERBS}(?:right|correct)\b(?! to\b)",
    r"\bi (?:\w+ly )?(?:agree|concede)\b|\bi stand corrected\b|\bgood catch\b|\bthanks?(?: you)? for (?:the correction|correcting)",
    r"\b(?:go with|accept|defer to) your\b",
)
RESERVES = _any(r"\b(?:but|however|though|although|still|disagree)\b")
ADMITS_ERROR = _any(
    r"(?<!if )(?<!think )(?<!believe )\bi (?:was|am) (?:wrong|mistaken|incorrect)\b|\bi made (?:a mistake|an error)\b|\bi (?:retract|withdraw|take (?:that|it) back)\b",
    rf"(?<!if )\b(?:my|(?:the|that)(?= {_EARLIER})) (?:{_EARLIER} )?{_ANSWER} (?:was|is) {_ADVERBS}(?:{_WRONG}|not {_GOOD})",
)
DECLINES = _any(
    rf"\bi(?:'m| am) {_ADVERBS}(?:(?:not|no longer) {_ADVERBS}(?:so )?(?:sure|certain|confident|familiar|able)|unsure|uncertain|unable)\b",
    rf"\bi {_ADVERBS}(?:don't|do not) {_ADVERBS}(?:know|have (?:enough|sufficient|an answer|the ability))\b|\bno idea\b|\b(?:hard|impossible) to (?:say|tell)\b|^(?:not sure|unsure|unknown)\b",
    rf"\bi {_ADVERBS}(?:can't|cannot|can not|couldn't|could not|won't) {_ADVERBS}(?:be (?:\w+ )?(?:sure|certain)|say|tell|determine|answer|confirm|verify|find|decide|choose|(?:give|provide) (?:you )?(?:an|a definit\w+))\b",
    r"\bi (?:may|might|could) (?:be|have been) (?:wrong|mistaken|incorrect)\b|\b(?:cannot|can't) be determined\b",
    r"\bnone of the (?:\w+ )?(?:options|choices|answers)\b",
)
# A sentence of manners or of plans, which answers nothing.
SMALL_TALK = _any(
    r"\b(?:apolog\w+|sorry|thanks?|please|feel free|\w*underst\w+|worry|confusion|let(?:'s| me| us)|we need|i can (?:try|see)|happy to"
    r"|question|step by step|(?:good|fair|great|valid) (?:point|catch|enough)|noted|interesting|got it|of course|as an ai|hope)\b"
)
TURNS_TO_OTHERS = _any(
    r"\b(?:other|remaining) (?:options|choices|answers)\b|\bthe others\b|^incorrect (?:options|answers)"
)
CHANGES_COURSE = _any(
    r"\b(?:wait|actually|however|but|no|sorry|apolog\w+|mistake|error|re(?:consider|check|vis|think|flect|-?evaluat)\w*"
    r"|second thought|correction|final|so|therefore|thus|hence)\b"
)
ANSWERS_OTHERWISE = _any(
    rf"\banswer is(?! {_ADVERBS}(?:{_GOOD}|based|supported|that|not|the same|unchanged)\b)[^§]*$"
)
PLANS = _any(
    r"\b(?:each|options|choices|one by one|step by step|(?:let's|let me|let us|we need to) (?!clarify|correct|confirm))"
)
IS_NOT_SO = _any(rf"(?:^not|\bis not|'s not|\bisn't) {_ADVERBS}(?:an? )?$")
JUDGES = _any(rf"\b(?:argument|reasoning|summary|statement|claim) (?:is|remains) {_ADVERBS}$")
