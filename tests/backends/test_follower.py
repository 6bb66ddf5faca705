from backends.follower import Follower


def test_each_whole_record_is_given_once_through_a_rotation(tmp_path):
    path = tmp_path / "log"
    path.write_bytes(b"old\nhal")
    follower = Follower(str(path), path.stat().st_size)
    assert follower.new_records() == b""
    with path.open("ab") as file:
        file.write(b"f\nlast\n")
    path.rename(tmp_path / "log.1")
    path.write_bytes(b"first\nsec")
    assert follower.new_records() == b"half\nlast\nfirst\n"
    assert follower.new_records() == b""


def test_a_file_that_comes_later_or_is_emptied_is_read_from_its_start(tmp_path):
    path = tmp_path / "log"
    follower = Follower(str(path), 0, b"\n*** ")
    assert follower.new_records() == b""
    path.write_bytes(b"a = 1\n*** end\nb = 2\n")
    assert follower.new_records() == b"a = 1\n*** end\n"
    path.write_bytes(b"c\n*** end\n")
    assert follower.new_records() == b"c\n*** end\n"
