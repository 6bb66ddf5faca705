import json
import re

import pytest

from backends.base import BackendUnavailable, ConfigError
from backends.oar import extras
from backends.oar.chains import follow
from backends.oar.sources import open_source, read_password, rest
from tests.backends.oar.recorded import recorded

URL = "https://oar.example.org/oarapi"
SECRET = "s3cret"


def http(name):
    head, _, body = recorded(f"oar/rest-{name}.http").partition("\n\n")
    return rest._Reply(int(head.split()[1]), body)


def api(answer):
    source = open_source({"oar_source": "rest", "oar_url": URL})
    source._get = answer
    return source


def api_2(**replies):
    """The first keyword that is part of the path gives the reply."""
    replies = {"version": "version", **replies}
    return api(lambda path: http(next(replies[key] for key in replies if key in path)))


def api_3(path):
    files = {
        "version": "version",
        "resources?": "resources",
        "jobs?": "jobs",
        "jobs/19": "job-refused",
    }
    name = next((name for start, name in files.items() if path.startswith(start)), None)
    if name is None:
        return rest._Reply(500, "Internal Server Error")
    return rest._Reply(200, recorded(f"oar3/rest-{name}.json"))


def test_oar_2s_api_gives_what_oarstat_does(oar2):
    assert follow(api_2(ids="ids"), [3, 6]) == follow(open_source({}), [3, 6])
    assert follow(api_2(ids="ids-never-ran"), [17, 18]) == follow(open_source({}), [17, 18])
    assert {each.name for each in api_2(resources="resources").resources()} == {"node1", "node2"}


def test_oar_3s_api_gives_what_oar_2s_oarstat_does(oar2):
    ids = set(range(1, 31)) - {18, 20}  # those that have ended
    assert follow(api(api_3), ids) == follow(open_source({}), ids)
    assert len(api(api_3).resources()) == 8


def test_a_job_is_gone_only_if_the_api_says_so():
    assert api_2(ids="ids", details="job-unknown").states([6, 99]) == {6: "Terminated"}
    assert "HTTP 401" in api_2(ids="ids", details="job-anonymous").states([6, 99])[99]
    assert "HTTP 500" in api(api_3).states([99])[99]
    with pytest.raises(BackendUnavailable, match="500: Cannot connect to the database"):
        api_2(ids="dbdown").states([6])


def test_oar_3s_plan_is_refused_where_it_would_lack_waiting_jobs(oar3):
    for source in open_source({}), api(api_3):
        with pytest.raises(ConfigError, match="source = postgresql"):
            source.schedule()


def paged(ids, after_each_page):
    def answer(path):
        offset = int(re.search(r"offset=(\d+)", path)[1])
        items = [{"id": each} for each in ids[offset : offset + 20]]
        reply = rest._Reply(200, json.dumps({"items": items, "total": len(ids)}))
        after_each_page()
        return reply

    return api(answer)


@pytest.mark.parametrize("ending_per_page", [0, 1, 7])
def test_pages_miss_no_job_while_others_end(ending_per_page):
    ids, endings = list(range(1, 101)), iter([ending_per_page] * 2)

    def end_some():
        del ids[: next(endings, 0)]

    assert set(paged(ids, end_some)._items("jobs?")) >= set(ids)


def test_a_list_that_stops_short_is_no_answer():
    reply = rest._Reply(200, '{"items": [{"id": 1}], "total": 99}')
    with pytest.raises(BackendUnavailable, match="1 of 99"):
        api(lambda path: reply)._items("jobs?")


@pytest.fixture
def password(tmp_path):
    path = tmp_path / "password"
    path.touch(0o600)
    path.write_text(SECRET)
    return path


@pytest.mark.parametrize("text", ["{}\n", "\ufeff{}\r\n\r\n", " {} "])
def test_a_password_file_as_editors_save_it(password, text):
    password.write_bytes(text.format(SECRET).encode())
    assert read_password({"oar_password_file": str(password)}) == SECRET


@pytest.mark.parametrize("content", [b"", b"a\nb\n", SECRET.encode("utf-16"), b"caf\xe9"])
def test_a_password_file_that_is_not_one_line_of_text(password, content):
    password.write_bytes(content)
    with pytest.raises(ConfigError, match="UTF-8 text"):
        read_password({"oar_password_file": str(password)})


def test_a_password_file_that_others_can_read(password):
    password.chmod(0o640)
    with pytest.raises(ConfigError, match="chmod 600"):
        read_password({"oar_password_file": str(password)})


@pytest.mark.parametrize(
    ("source", "given", "complaint"),
    [
        ("mysql", {}, "not one of"),
        ("postgresql", {"database": f"host=db password={SECRET}"}, "holds a password"),
        ("postgresql", {"database": f"postgresql://oar_ro:{SECRET}@db/oar"}, "holds a password"),
        ("postgresql", {"database": f"host=db {SECRET}"}, "is not like"),
        ("postgresql", {"password_file": SECRET}, "cannot read"),
        ("rest", {}, "is not like"),
        ("rest", {"url": f"https://ann:{SECRET}/oarapi"}, "is not like"),
        ("rest", {"url": f"https://ann:{SECRET}@oar.example.org"}, "holds a login"),
        ("rest", {"url": URL, "user": "ann"}, "go together"),
    ],
)
def test_wrong_settings_are_named_without_the_password(source, given, complaint):
    with pytest.raises(ConfigError, match=complaint) as raised:
        open_source({f"oar_{key}": value for key, value in given.items()}, source)
    assert SECRET not in str(raised.value)


def test_a_password_does_not_travel_in_clear(password):
    given = {"oar_url": "http://oar.example.org", "oar_user": "a", "oar_password_file": password}
    with pytest.raises(ConfigError, match="must be https"):
        open_source(given, "rest")


def test_a_missing_library_names_its_extra():
    with pytest.raises(ConfigError, match=r"arcscan\[topology\]"):
        extras.require("no_such_library", "topology")
