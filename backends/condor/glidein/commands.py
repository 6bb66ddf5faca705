"""`arcscan glidein NAME`."""

from backends.condor.glidein import analyze, compare, factory, frontends, log, sites

COMMANDS = {
    "requests": factory.REQUESTS,
    "frontends": frontends.COMMAND,
    "groups": factory.GROUPS,
    "analyze": analyze.COMMAND,
    "sites": sites.COMMAND,
    "compare": compare.COMMAND,
    "log": log.COMMAND,
}
