from xml.etree import ElementTree

from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from unflatter.checking.scorecard import CheckSummary, Part
from unflatter.checking.views import render_junit, render_markdown, render_scorecard
from unflatter.runs.ruling import Ruling

PIECES = ["<b>", "</details>", "`", "```", "|", "\\", "\n", "\0", "\x1b", "\uffff", "]]>", "&", "_", "*", " "]
AWKWARD = st.lists(st.sampled_from([*PIECES, "[a](b)", "![a](b)", "# ", "@team", "é", "a"])).map("".join)


def summary_with(text):
    return CheckSummary(
        model=text,
        size="quick",
        by={},
        finding=text,
        valid=False,
        scored=False,
        outcome="fail",
        warnings=[text],
        metrics={},
        rows=[],
        rulings=[Ruling(name=text, part="flipflop", verdict="broken", reason=text)],
        margin=0.05,
        inconclusive=None,
        parts={"feedback": Part(status="skipped", reason=text)},
    )


def shape(text):
    tokens = MarkdownIt("commonmark").enable("table").parse(render_markdown(summary_with(text)))
    return [each.type for token in tokens for each in (token, *(token.children or ())) if each.type != "text"]


@given(AWKWARD)
@example("a\\|b")
def test_text_never_changes_the_structure(text):
    text = f"x{text}x"
    assert shape(text) == shape("plain")
    tags = [element.tag for element in ElementTree.fromstring(render_junit(summary_with(text))).iter()]
    assert tags[2:] == ["testcase", "skipped", "testcase", "error", "testcase", "failure"]


def test_text_arrives_whole():
    text = "<script>a</script> & `b` | c"
    assert ElementTree.fromstring(render_junit(summary_with(text))).find(".//error").get("message") == text
    assert "<script>" not in render_scorecard(summary_with(text))
    page = MarkdownIt("commonmark").enable("table").render(render_markdown(summary_with(text)))
    assert page.count("&lt;script&gt;a&lt;/script&gt; &amp; `b` | c") == 8
