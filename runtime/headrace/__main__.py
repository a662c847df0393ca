"""`python -m headrace`, which is how a local run starts its modules."""

from headrace.cli.main import main

main(prog_name="headrace")
