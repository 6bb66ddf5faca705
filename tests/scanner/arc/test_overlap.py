import errno
import threading

import pytest

from scanner.arc import overlap
from scanner.arc.overlap import Overlap

NAMES = [str(number) for number in range(64)]


def test_slow_reads_overlap():
    together = threading.Barrier(16)
    assert Overlap().map(lambda name: together.wait(4) < 99, NAMES) == dict.fromkeys(NAMES, True)


def test_an_error_is_that_names_answer_and_a_bug_is_raised():
    def read(name):
        if name == "7":
            raise OSError(errno.EIO, "")
        return 1 / int(name)

    answers = Overlap().map(read, NAMES[1:])
    assert (answers["7"].errno, answers["8"]) == (errno.EIO, 0.125)
    with pytest.raises(ZeroDivisionError):
        Overlap().map(read, NAMES)


def test_a_name_that_hangs_is_not_read_again_until_it_answers(monkeypatch):
    monkeypatch.setattr(overlap, "DEADLINE_S", 0.5)
    reader, released, readers = Overlap(), threading.Event(), []

    def read(name):
        if name == "3":
            readers.append(threading.current_thread())
            released.wait(30)
        return name

    for _ in range(2):
        answers = reader.map(read, NAMES)
        assert isinstance(answers.pop("3"), TimeoutError) and set(answers) == set(answers.values())
    (hung,) = readers
    released.set()
    hung.join()
    assert reader.map(read, ["3"]) == {"3": "3"}
