"""The half of the fuzzer that needs no server."""

import os
import subprocess
import sys

from headrace_lab.places import CHECKOUT
from tests.fuzz.rounds import generate
from tests.fuzz.script import Script
from tests.fuzz.shrinking import shrink


def statements(script):
    return [sql for it in script.rounds for step in it.steps for sql in step.source]


def test_a_seed_gives_the_same_script_in_every_process():
    program = "from tests.fuzz.rounds import generate; print([generate(seed, 18) for seed in range(30)])"
    environment = os.environ | {"PYTHONHASHSEED": "random", "PYTHONIOENCODING": "utf-8"}
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=CHECKOUT, env=environment)
    assert printed.decode().strip() == str([generate(seed, 18) for seed in range(30)])


def test_a_saved_script_loads_as_it_was():
    for seed in range(10):
        script = generate(seed, 18)
        assert Script.load(script.dump()) == script


def test_shrinking_keeps_only_what_the_failure_needs():
    steps_spared = 0
    for seed in range(5):
        script = generate(seed, 18)
        writes = [sql for it in script.rounds for step in it.steps if step.do == "write" for sql in step.source]
        once = [it for it in writes if writes.count(it) == 1]
        needed = [once[0], once[-1]]
        short = shrink(script, lambda it, needed=needed: set(needed) <= set(statements(it)), seconds=60)
        assert statements(short) == needed
        steps_spared += len(script.setup) - len(short.setup)
    assert steps_spared > 0


def test_shrinking_with_no_time_left_tries_nothing():
    script = generate(1, 18)
    assert shrink(script, lambda it: True, seconds=0) == script
