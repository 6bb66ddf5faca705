import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.slurm import fields


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("0:04", 4), ("01:02.500", 62.5), ("1:02:03", 3723), ("365-00:00:01", 31536001)],
)
def test_durations(text, seconds):
    assert fields.seconds(text) == seconds


@pytest.mark.parametrize(
    ("text", "kb"), [("3145728", 3072), ("3072K", 3072), ("200M", 204800), ("12.50G", 13107200)]
)
def test_sizes(text, kb):
    assert fields.kilobytes(text) == kb


def test_placeholders_stay_unknown():
    for text in "", "None", "Unknown", "N/A", "UNLIMITED", "Partition_Limit", "INVALID":
        assert fields.seconds(text) is fields.kilobytes(text) is fields.number(text) is None
        assert fields.code_and_signal(text) == (None, None)


def test_mem_is_not_vmem():
    assert fields.resource("vmem=2,gres/gpumem=3,mem=1", "mem") == "1"


@given(st.integers(0, 255), st.integers(1, 64), st.booleans())
def test_both_forms_of_an_exit_status_agree(code, signal, core_dumped):
    read = fields.code_and_signal
    assert read(f"{code}:0") == read(str(code << 8)) == (code, None)
    assert read(f"0:{signal}") == read(str(signal | core_dumped << 7)) == (None, signal)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("a.example.org,n[08-10,12]", "a.example.org n08 n09 n10 n12"),
        ("r[1-2]n[9-10]-ib", "r1n9-ib r1n10-ib r2n9-ib r2n10-ib"),
        ("None assigned", ""),
        ("(null)", ""),
        ("n[1-", ""),
        ("n[1,,2]", ""),
        ("n[1-99999999999]", ""),
        ("a[1-1000]b[1-1000]", ""),
    ],
)
def test_node_lists(text, names):
    assert fields.hosts(text) == tuple(names.split())


@given(st.lists(st.tuples(st.integers(0, 2000), st.integers(0, 5)), min_size=1), st.integers(1, 5))
def test_ranges_expand_to_what_they_were_made_from(spans, width):
    text = ",".join(f"{low:0{width}}-{low + more:0{width}}" for low, more in spans)
    names = [f"n{index:0{width}}" for low, more in spans for index in range(low, low + more + 1)]
    assert list(fields.hosts(f"n[{text}]")) == names


@given(st.text("0123456789:-.,[]nKM²"))
def test_no_text_raises_or_gives_a_negative_figure(text):
    figures = fields.number(text), fields.seconds(text), fields.kilobytes(text)
    assert all(figure is None or figure >= 0 for figure in figures + fields.code_and_signal(text))
    assert all(name and "[" not in name for name in fields.hosts(text))
