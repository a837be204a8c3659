"""Hypothesis strategies for JSON, and for damaging a good document."""

import copy

from hypothesis import strategies as st

json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=5), inner, max_size=4)
    ),
    max_leaves=8,
)
_AWKWARD = st.sampled_from(
    ["\ud83d", "", "\x00", "..", -1, 10**400, 1e308, [], {}, [[]], [None], True]
)


@st.composite
def mutated(draw, document):
    """`document` with a few of its values replaced or removed."""
    document = copy.deepcopy(document)
    for _ in range(draw(st.integers(1, 3))):
        if places := list(_places(document)):
            parent, key = places[draw(st.integers(0, len(places) - 1))]
            if draw(st.integers(0, 4)):
                parent[key] = copy.deepcopy(draw(_AWKWARD | json_values))
            else:
                del parent[key]
    return document


@st.composite
def corrupted(draw, data):
    """`data` with a stretch of its bytes replaced."""
    start = draw(st.integers(0, len(data)))
    noise = draw(
        st.binary(max_size=4)
        | st.sampled_from([b'"', b"\n", b"*a", b"&a", b"!!", b"[", b",", b": "])
    )
    return data[:start] + noise + data[start + draw(st.integers(0, 8)) :]


def _places(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])
