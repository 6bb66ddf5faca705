from backends.pbs.follower import Follower


def test_each_whole_line_is_given_once_through_a_rotation(tmp_path):
    path = tmp_path / "log"
    path.write_bytes(b"old\nhal")
    follower = Follower(str(path), path.stat().st_size)
    assert follower.new_lines() == b""
    with path.open("ab") as file:
        file.write(b"f\nlast\n")
    path.rename(tmp_path / "log.1")
    path.write_bytes(b"first\nsec")
    assert follower.new_lines() == b"half\nlast\nfirst\n"
    assert follower.new_lines() == b""


def test_a_file_that_comes_later_or_is_emptied_is_read_from_its_start(tmp_path):
    path = tmp_path / "log"
    follower = Follower(str(path), 0)
    assert follower.new_lines() == b""
    path.write_bytes(b"first\nsec")
    assert follower.new_lines() == b"first\n"
    path.write_bytes(b"c\n")
    assert follower.new_lines() == b"c\n"
