"""What A-REX will do after `install` or `uninstall`, and when."""

from __future__ import annotations

from backends.base import ConfigError
from scanner.arc.kick import kick
from scanner.installer.state import is_our_scanner, scanner_name
from scanner.site import Site

# Each stock scanner sleeps once in every run, and A-REX starts another only after its exit.
_STOCK_SLEEP_S = {"fork": "10", "slurm": "30"}
_USUAL_STOCK_SLEEP_S = "60"


class WhatNext:
    """Make it before the changes, and ask it after them."""

    def __init__(self, site: Site, directory: str) -> None:
        self._site = site
        try:
            self._lrms = site.arc.lrms_name.lower()
            self._is_running = not kick(site.arc.control_dir, "")
        except ConfigError:  # a package may be installed before the CE is configured
            self._lrms, self._is_running = "", False
        self._scanner = f"{directory}/{scanner_name(self._lrms)}"
        self._was_ours = is_our_scanner(self._scanner)

    def after_install(self) -> str:
        if not self._lrms:
            return "arc.conf names no batch system yet. Once it does, A-REX starts with arcscan."
        if not is_our_scanner(self._scanner):
            return f"A-REX goes on with the stock scanner for {self._lrms}."
        if not self._is_running:
            return "A-REX is not running. It will start arcscan when it starts."
        if self._lrms == "oar" and not self._was_ours:
            return "A-REX starts arcscan within 10 s. Then check with `arcscan doctor`."
        if self._was_ours:
            return "A-REX goes on with arcscan, and starts it afresh within 10 s of an upgrade."
        return (
            "A-REX needs no restart. It starts arcscan within 10 s of the stock scanner's exit,\n"
            f"which takes the rest of its pass and a sleep of up to {self._stock_sleep_s()} s.\n"
            "Then check with `arcscan doctor`. The way back is `arcscan uninstall`."
        )

    def after_uninstall(self) -> str:
        if not (self._was_ours and self._is_running):
            return ""
        if self._lrms == "oar":
            return "ARC has no scanner for OAR: no job is finished until arcscan is back."
        return "arcscan exits by itself, and A-REX starts the stock scanner within 10 s."

    def _stock_sleep_s(self) -> str:
        configured = self._site.arc.lrms.get(f"{self._lrms}_wakeupperiod")
        return configured or _STOCK_SLEEP_S.get(self._lrms, _USUAL_STOCK_SLEEP_S)
