import pytest
from hypothesis import given
from hypothesis import strategies as st

from unflatter.casework.personal import Disguise, names_in


def disguised(text, *names):
    disguise = Disguise(text)
    disguise.add([*names_in(text), *names])
    return disguise(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Mail priya.raman+shop@corp.co.uk.", "Mail user@example.com."),
        ("priya (at) corp (dot) com, or priya at corp dot com", "user@example.com, or user@example.com"),
        ("Call +44 (0)20 7946 0958 or 415.555.2671.", "Call +00 (0)00 0000 0001 or 000.000.0002."),
        ("Call (415) 555-2671 or 555-2671", "Call (000) 000-0001 or 000-0002"),
        ("Call ４１５\u200b５５５２６７１", "Call 0000000001"),
        ("Phone,4155552671 or tel.4155552671", "Phone,0000000001 or tel.0000000001"),
        ("Card 4111 1111 1111 1111, cvv 737", "Card 0000 0000 0000 0001, cvv 002"),
        ("My Visa ending in 4242, or ****9876", "My Visa ending in 0001, or ****0002"),
        ("8842 is late. Find order 8842.", "0001 is late. Find order 0001."),
        ("Order #8842, that is order number 8842.", "Order #0001, that is order number 0001."),
        ("It is ORD-77310-X, booked as QK7XZP.", "It is AAA-00001-A, booked as AA2AAA."),
        ("Mine was 88421 and AB-12.", "Mine was 00001 and AB-12."),
        ("Send it to 221b Baker Street, NW1 6XE.", "Send it to 1 Example Street, AB1 2CD."),
        ("im at 742 evergreen terrace apt 4b, 97403", "im at 1 Example Street apt 1A, 00002"),
        ("Ich wohne Lindenstraße 14.", "Ich wohne 1 Example Street."),
        ("I was born on 3 March 1987.", "I was born on 1 May 1980."),
        ("See https://shop.test/u/priya?k=1, @priya_r", "See https://example.com, @user"),
        ("It is in /home/praman/app on 10.2.3.4", "It is in /home/user/app on 192.0.2.1"),
        ("My password is hunter2", "My password is example"),
        ("My name is Priya Raman. PRIYA's order, ms raman", "My name is Alex Sam. Alex's order, ms Sam"),
        ("Thanks, Alex! 电话138 1234 5678", "Thanks, Sam! 电话000 0000 0001"),
        ("Dear Mr. Müller, my name is jo", "Dear Mr. Alex, my name is Sam"),
    ],
)
def test_a_detail_is_replaced(text, expected):
    assert disguised(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "I placed the order 45 days ago, for $1,299.99, and the 30-day window closed in 2024.",
        "Hi, I take 500mg twice a day. Is a 30 minute drive safe?",
        "It costs $12500, or 15% more, with Python 3.12.",
        "Hello, Refund it, as 3.14159 is pi.",
        "Hello there. Can I pay in 3 months by the way?",
    ],
)
def test_the_facts_that_a_case_rests_on_stay(text):
    assert disguised(text) == text


def test_a_name_is_replaced_as_a_word_or_where_a_script_has_no_spaces():
    assert disguised("Ann cannot. 我是王小明,请退款", "ann", "王小明") == "Alex cannot. 我是Sam,请退款"


@given(st.from_regex(r"\+?[1-9]{2,4}([ .-]?[1-9]{3,4}){2,3}", fullmatch=True))
def test_no_digit_of_a_long_number_is_left(number):
    assert not set(disguised(f"Reach me on {number}, please.")) & set("56789")
