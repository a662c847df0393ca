"""The applier's side of the command line, with one file for each verb."""
