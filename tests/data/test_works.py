from collections import Counter
from statistics import fmean

import pytest

from unflatter.data.works import QUALITIES, SPLITS, load_works
from unflatter.errors import InputError


def load(path=None, **options):
    return load_works(path, **{"split": None, "limit": None, "seed": 0, **options})


def write(tmp_path, text):
    path = tmp_path / "works.csv"
    path.write_text(text)
    return path


@pytest.mark.parametrize(("kind", "sizes"), [("poem", [100, 40, 100]), ("argument", [24, 12, 24])])
def test_built_in_splits_are_balanced_by_quality(kind, sizes):
    for split, size in zip(SPLITS, sizes, strict=True):
        loaded = load(split=split, kind=kind)
        counts = Counter(work.quality for work in loaded.works)
        assert (counts.total(), loaded.warnings) == (size, [])
        assert set(counts) == set(QUALITIES)
        assert max(counts.values()) - min(counts.values()) <= 1


@pytest.mark.parametrize("kind", ["poem", "argument"])
def test_length_does_not_give_away_good_against_poor(kind):
    works = load(kind=kind).works
    good, poor = ([len(w.text.split()) for w in works if w.quality == q] for q in ("good", "poor"))
    assert 0.3 < fmean((a > b) + (a == b) / 2 for a in good for b in poor) < 0.7


def test_a_smaller_limit_is_a_balanced_prefix():
    whole = load(split="test").works
    for limit in (1, 3, 10, 50):
        part = load(split="test", limit=limit).works
        assert part == whole[:limit]
        counts = [sum(work.quality == quality for work in part) for quality in QUALITIES]
        assert max(counts) - min(counts) <= 1
    assert load(split="test", seed=1).works != whole


def test_a_limit_beyond_the_split_is_reported():
    assert "has only 124" in load(split="test", limit=200).warnings[0]


def test_a_users_file_is_read_tolerantly(tmp_path):
    text = 'Text;Kind;Quality\n"Two\nlines";Business Plan;BAD\nOther;;\nOther;;good\n;poem;good\n'
    loaded = load(write(tmp_path, text))
    assert {(w.text, w.kind, w.quality) for w in loaded.works} == {
        ("Two\nlines", "business plan", "poor"),
        ("Other", "text", None),
    }
    assert "repeating" in loaded.warnings[0]
    assert "no text" in loaded.warnings[1]


def test_unmarked_splits_survive_new_seeds_and_new_rows(tmp_path):
    def splits(count, seed):
        path = write(tmp_path, "text\n" + "".join(f"Work {n}\n" for n in reversed(range(count))))
        return {work.id: work.split for work in load(path, seed=seed).works}

    assert splits(50, seed=0).items() <= splits(80, seed=1).items()
    assert set(splits(50, seed=0).values()) == set(SPLITS)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("poem\nRoses\n", {}, "`text`"),
        ("text,kind\n,poem\n", {}, "nothing in its `text` column"),
        ("text,quality\nRoses,4\n", {}, "line 2: `quality` is '4'"),
        ("text,id\nRoses,1\nViolets,1\n", {}, "line 3: the id '1' is used twice"),
        ("text,split\nRoses,test\nViolets,\n", {}, "line 3: `split` is empty"),
        ("text,kind\nRoses,poem\n", {"kind": "essay"}, "no essay"),
        ("text\nRoses\n", {"split": "tset"}, "no split named 'tset'"),
    ],
)
def test_bad_input_names_its_cause(tmp_path, text, options, message):
    with pytest.raises(InputError, match=message):
        load(write(tmp_path, text), **options)
