"""Reads what each file of a reference repository says of one device or host."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from backends.base import ConfigError
from backends.oar.records import text

_DEVICES, _HOSTS = "network_equipments", "nodes"
_LARGEST_FILE_BYTES = 16 << 20
_FASTEST_BPS = 1e18


class Port(NamedTuple):
    """One end of a link, as its own device or host describes it. A channel is one port."""

    name: str
    peer: str
    peer_kind: str = ""
    peer_port: str = ""
    peer_site: str = ""
    rate_bps: int | None = None
    card: int | None = None  # None for a channel, whose members may be on several
    members: tuple[str, ...] = ()


class Description(NamedTuple):
    site: str
    uid: str
    kind: str  # "node" for a host
    ports: list[Port]  # a host's first is the one that it uses
    aliases: tuple[str, ...] = ()
    backplane_bps: int | None = None


class Repository(NamedTuple):
    described: list[Description]
    warnings: list[str]


class _File(NamedTuple):
    site: str
    folder: str
    path: str


def read_repository(directory: str) -> Repository:
    if not os.path.isdir(directory):
        raise ConfigError(f"{directory} is not a directory")
    found = Repository([], [])
    for site, folder, path in _files(os.path.abspath(directory), found.warnings):
        try:
            document = _load(path)
            if folder == _HOSTS:
                found.described.append(_host(site, document))
            else:
                found.described.append(_device(site, document, found.warnings))
        except (OSError, ValueError, RecursionError) as error:
            found.warnings.append(f"{os.path.relpath(path, directory)} is left out: {error}")
    if all(each.kind == "node" for each in found.described):
        why = f" ({found.warnings[0]})" if found.warnings else ""
        raise ConfigError(f"no device is described in a {_DEVICES}/*.json under {directory}{why}")
    return found


def _files(top: str, warnings: list[str]) -> Iterator[_File]:
    """A site is a directory that has a folder of devices."""
    site_of = {os.path.dirname(top): os.path.basename(os.path.dirname(top))}
    for parent, folders, names in os.walk(top, onerror=lambda error: warnings.append(str(error))):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        above, folder = os.path.split(parent)
        site_of[parent] = folder if _DEVICES in folders else site_of[above]
        if folder in (_DEVICES, _HOSTS):
            for name in sorted(names):
                if name.lower().endswith(".json") and not name.startswith("."):
                    yield _File(site_of[parent], folder, os.path.join(parent, name))


def _load(path: str) -> Mapping[str, Any]:
    if not os.path.isfile(path) or os.path.getsize(path) > _LARGEST_FILE_BYTES:
        raise ValueError(f"it is not a file of up to {_LARGEST_FILE_BYTES >> 20} MB")
    with open(path, "rb") as file:
        document = json.load(file)
    if not isinstance(document, dict) or not text(document, "uid"):
        raise ValueError("it has no uid")
    return document


def _host(site: str, document: Mapping[str, Any]) -> Description:
    uid = text(document, "uid")
    adapters = [entry for _, entry in _entries(document, "network_adapters")]
    # Of the mounted adapters, the one that bears the host's own name comes first.
    adapters.sort(
        key=lambda each: (
            not each.get("mounted"),
            text(each, "network_address").partition(".")[0] != uid,
        )
    )
    ports = [
        Port(
            text(each, "device"),
            text(each, "switch"),
            "switch",
            text(each, "switch_port"),
            rate_bps=_rate(each),
        )
        for each in adapters
        if not each.get("management")
    ]
    addresses = (text(each, "network_address") for each in adapters if each.get("mounted"))
    return Description(site, uid, "node", ports, tuple(filter(None, addresses)))


def _device(site: str, document: Mapping[str, Any], warnings: list[str]) -> Description:
    uid = text(document, "uid")
    ports: list[Port] = []
    members: dict[str, list[Port]] = {}
    for number, card in _entries(document, "linecards"):
        for position, entry in _entries(card, "ports"):
            port = _port(text(entry, "snmp_name") or f"{number}/{position}", entry)
            port = port._replace(
                peer_kind=port.peer_kind or _kind(card),
                rate_bps=port.rate_bps or _rate(card),
                card=number,
            )
            if port.peer_kind == "channel":
                members.setdefault(port.peer, []).append(port)
            elif port.peer:
                ports.append(port)
    channels = document.get("channels")
    for name, bundle in members.items():
        stated = channels.get(name) if isinstance(channels, dict) else None
        if not isinstance(stated, dict) or not text(stated, "uid"):
            warnings.append(
                f"{uid} of {site} has ports in the channel {name}, but does not say its peer"
            )
            continue
        channel, carried = _port(name, stated), sum(port.rate_bps or 0 for port in bundle)
        rate_bps = channel.rate_bps or carried or None
        if rate_bps and all(port.rate_bps for port in bundle) and carried < rate_bps:
            warnings.append(
                f"{uid} of {site} states more for the channel {name} than its ports carry"
            )
            rate_bps = carried
        ports.append(channel._replace(rate_bps=rate_bps, members=tuple(p.name for p in bundle)))
    listed = document.get("alias")
    aliases = (
        text(alias, "name") if isinstance(alias, dict) else str(alias)
        for alias in (listed if isinstance(listed, list) else ())
    )
    kind = _kind(document)
    kind = "switch" if kind in ("", "node") else kind
    return Description(site, uid, kind, ports, tuple(aliases), _rate(document, "backplane_bps"))


def _port(name: str, entry: Mapping[str, Any]) -> Port:
    peer, port, site = (text(entry, key) for key in ("uid", "port", "site_uid"))
    return Port(name, peer, _kind(entry), port, site, _rate(entry))


def _entries(holder: Mapping[str, Any], key: str) -> list[tuple[int, Mapping[str, Any]]]:
    """The used entries of an array, with their positions, which are card and port numbers."""
    array = holder.get(key) or []
    if not isinstance(array, list):
        raise ValueError(f"{key} is not an array")
    if any(entry and not isinstance(entry, dict) for entry in array):
        raise ValueError(f"an entry of {key} is not an object")
    return [(position, entry) for position, entry in enumerate(array) if entry]


def _kind(holder: Mapping[str, Any]) -> str:
    return text(holder, "kind").lower()


def _rate(holder: Mapping[str, Any], key: str = "rate") -> int | None:
    value = holder.get(key)
    if not value:
        return None
    if isinstance(value, str):
        with suppress(ValueError):
            value = float(value)
    if not isinstance(value, (int, float)) or not 1 <= value < _FASTEST_BPS:
        raise ValueError(f"the {key} {value!r:.40} is not a number of bits a second")
    return int(value)
