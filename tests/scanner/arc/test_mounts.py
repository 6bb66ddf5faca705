from scanner.arc.mounts import Mounts


def test_a_path_belongs_to_the_nearest_mount_above_it_and_need_not_exist():
    mounts = Mounts()
    assert mounts.id_at("/proc/no/such/file") == mounts.id_at("/proc") != mounts.id_at("/")
    assert mounts.id_at("/process") == mounts.id_at("/")


def test_a_job_without_a_root_has_no_mount():
    assert Mounts().id_at("") == ""
