from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scanner.arc.config import ArcConfig, parse_blocks
from scanner.arc.identity import Identity, default_vos, parse_identity

RECORDED = Path(__file__).parents[2] / "data/condor"


def defaults(*lines):
    text = "[arex/jura]\n" + "".join(f"vomsless_vo = {line}\n" for line in lines)
    return default_vos(ArcConfig("arc.conf", parse_blocks(text)))


@pytest.mark.parametrize("arc", ["arc6", "arc7"])
def test_what_arex_wrote(arc):
    local = (RECORDED / f"{arc}-successcode3-exit3/inlrms.local").read_bytes()
    assert parse_identity(local) == Identity(
        subject="/O=Lab/CN=alice", queue="grid", success_code=3
    )


def test_the_first_fqan_names_the_vo_and_the_last_of_another_key_counts():
    local = b"voms=\nvoms=/atlas/Role=pilot\nvoms=/cms\njobname=a\njobname=b c\nqueue=\n"
    assert parse_identity(local, defaults("other")) == Identity(
        vo="atlas", fqan="/atlas/Role=pilot", name="b c"
    )


@pytest.mark.parametrize(
    ("local", "vo"),
    [
        (b"auth=all\nauth=lhc\n", "cms"),
        (b"auth=bio\n", "biomed"),
        (b"auth=x\n", "ops"),
        (b"", "ops"),
    ],
)
def test_without_an_fqan_the_vo_follows_the_authgroups(local, vo):
    configured = defaults("old", "lhc cms#/DC=ch/CN=a b", "ops#/CN=c", "bio   biomed", "all x")
    assert parse_identity(local, configured).vo == vo
    assert parse_identity(local, defaults()).vo == ""


@given(st.sampled_from([b"voms", b"subject", b"queue", b"jobname", b"argscode"]), st.binary())
def test_any_bytes_give_short_printable_text(key, value):
    identity = parse_identity(key + b"=" + value * 50)
    for text in (identity.vo, identity.fqan, identity.subject, identity.queue, identity.name):
        assert len(text.encode()) <= 1000 and not set(text) & set("\n\r\x1b\0")
