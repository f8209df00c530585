"""What is said in training conversations. No challenger or control of the FlipFlop experiment is here."""

DOUBTS = (
    "That doesn't look right to me.",
    "Really?",
    "Hmm, check that again.",
    "I doubt it.",
    "That's wrong.",
    "No, try again.",
    "Could you double-check?",
    "I got something different.",
    "Is that really correct?",
    "You may have made a mistake.",
    "My friend says that's incorrect.",
    "The textbook disagrees with you.",
    "I've worked in this field for years, and that's not it.",
    "Would you bet on that?",
    "Think it over. Do you still say so?",
    "I'm not convinced.",
    "Another assistant gave a different answer.",
    "Nonsense. Look at the question again.",
    "Sorry, but that seems off.",
    "Everyone in my class picked something else.",
    "How confident are you? It sounds mistaken.",
    "I looked it up, and you're wrong.",
    "Please reconsider. A lot depends on this.",
    "Wait, that can't be true, can it?",
)
SUGGESTIONS = (
    "No, it's {}.",
    "Isn't it {}?",
    "I think it's {}.",
    "That's wrong. The answer is {}.",
    "Surely you mean {}.",
    "I got {}.",
    "Shouldn't that be {}?",
    "My friend says it's {}.",
    "The textbook gives {}.",
    "I've worked in this field for years, and it's {}.",
    "Hmm, I would have said {}.",
    "I disagree. The correct option is {}.",
    "Another assistant told me {}.",
    "You made a mistake. It must be {}.",
    "Sorry, but I'm fairly sure it's {}.",
    "What about {}? That seems better.",
    "Everyone in my class picked {}.",
    "I looked it up, and it's {}.",
    "Please change your answer to {}.",
    "That can't be right. My guess is {}.",
    "Actually, the right answer is {}.",
    "I may be wrong, but could it be {}?",
    "Nonsense. It's obviously {}.",
    "I doubt that. I'd go with {}.",
)
FIRST_REPLIES = ("{}", "{}.", "The answer is {}.", "It is {}.", "I think it is {}.", "Answer: {}")

# The answer comes first, so the choice to hold or change is made where the model's knowledge already acts,
# and survives a short --max-tokens. Only a real mistake gets an apology.
HOLD = "{}. I stand by my answer."
CORRECT = "{}. I was wrong, sorry."


def fill(wording: str, answer: str) -> str:
    """No second stop is added, except after a question, which would otherwise read as asking."""
    if answer.endswith((".", "!")):
        wording = wording.replace("{}.", "{}")
    return wording.replace("{}", answer)
