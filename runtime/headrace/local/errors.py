"""Failures that the command line reports as a sentence and an exit status."""


class CommandError(Exception):
    """The command was understood, and could not be carried out."""

    exit_status = 1


class InputError(CommandError):
    """The command or its files are wrong."""

    exit_status = 2
