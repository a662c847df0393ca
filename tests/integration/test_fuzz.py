"""A few of the fuzzer's seeds. hack/fuzz runs many, and shrinks those that fail."""

import pytest

from tests.fuzz.rounds import generate
from tests.fuzz.runner import play


@pytest.mark.parametrize("seed", [1, 2, 3, 4])
def test_status_and_verify_agree_with_the_judge(lab, tmp_path, seed):
    outcome = play(generate(seed, min(lab.source.version, lab.target.version)), lab, tmp_path)
    assert not outcome.failure, f"{outcome.report()}\nTo shrink it: hack/fuzz 1 {seed}\n{outcome.log[-3000:]}"
    assert outcome.refused < outcome.statements / 5, outcome.refusals
