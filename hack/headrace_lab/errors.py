"""The lab's failures. Their exit statuses follow sysexits.h, to stand apart from those of the command that it runs."""


class LabError(Exception):
    """Something could not be installed, started or stopped."""

    exit_status = 70


class NoClusterError(LabError):
    """This machine offers no way to run a cluster. Callers may fall back to local processes."""

    exit_status = 69
