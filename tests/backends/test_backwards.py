import tempfile

from hypothesis import given
from hypothesis import strategies as st

from backends.backwards import blocks_from_end

LINES = st.text("ab*", min_size=1, max_size=30).map(lambda text: text.encode() + b"\n")


@given(st.lists(st.tuples(LINES, LINES)), st.integers(0, 12), st.integers(1, 80), st.booleans())
def test_blocks_hold_every_whole_record_and_no_other(parts, unfinished, size, with_banners):
    records = [body + b"*** " + rest if with_banners else body for body, rest in parts]
    half_written = (b"ab\n*** abcdefgh" if with_banners else b"abcdefghijkl")[:unfinished]
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(b"".join(records) + half_written)
        blocks = list(blocks_from_end(file.fileno(), b"\n*** " if with_banners else b"\n", size))
    for block in blocks:
        expected = b""
        while len(expected) < len(block):
            expected = records.pop() + expected
        assert block == expected
    assert not records
