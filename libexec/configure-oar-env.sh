# ARC's common scripts exit without this file. OAR's settings are in /etc/arcscan.conf.
:
