from hypothesis import given
from hypothesis import strategies as st

from unflatter.scoring.reward.tokens import USUAL_ROW, pack


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=7).map(tuple), min_size=1, max_size=12))
def test_each_token_sees_exactly_its_own_sequence_and_each_prefix_stands_once(sequences):
    (tree,) = pack(sequences)
    mask = tree.mask()
    for sequence in sequences:
        path = tree.paths[sequence]
        assert tuple(tree.tokens[place] for place in path) == sequence
        for position, place in enumerate(path):
            assert tree.positions[place] == position
            assert mask[place].nonzero()[0].tolist() == path[: position + 1]
    assert len(tree.tokens) == len({s[:end] for s in sequences for end in range(1, len(s) + 1)})


def test_rows_stay_short_unless_they_share_a_long_prompt():
    apart = list(pack([(n,) * 100 for n in range(30)]))
    assert max(len(tree.tokens) for tree in apart) <= USUAL_ROW
    assert sum(len(tree.paths) for tree in apart) == 30
    (together,) = pack([(0,) * 1000 + (n,) * 100 for n in range(1, 17)])
    assert len(together.tokens) == 1000 + 16 * 100
