from types import SimpleNamespace

import pytest

from backends.condor.bindings import has_channel_binding, local_schedd


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("23.9.6", False),
        ("24.0.21", False),
        ("24.0.22", True),
        ("25.11.0", False),
        ("26.0.1", True),
    ],
)
def test_which_schedds_have_channel_binding(version, expected):
    assert has_channel_binding(f"$CondorVersion: {version} 2026-07-12 $") is expected


@pytest.mark.parametrize(
    ("version", "setting", "expected"),
    [("23.9.6", None, "false"), ("23.9.6", "true", "true"), ("25.14.1", None, None)],
)
def test_binding_is_relaxed_before_a_remote_schedd_is_located(
    tmp_path, monkeypatch, version, setting, expected
):
    tool = tmp_path / "condor_version"
    tool.write_text(f"#!/bin/sh\necho '$CondorVersion: {version} 2026-07-12 $'\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    param, seen = {"SCHEDD_HOST": "far", "SEC_FS_ENFORCE_CHANNEL_BINDING": setting}, []

    def locate(_):
        seen.append(param["SEC_FS_ENFORCE_CHANNEL_BINDING"])
        return {"CondorVersion": "$CondorVersion: 25.14.1 $"}

    local_schedd(
        SimpleNamespace(
            param=param,
            Collector=lambda: SimpleNamespace(locate=locate),
            DaemonType=SimpleNamespace(Schedd=1),
            Schedd=dict,
        )
    )
    assert seen == [expected]
