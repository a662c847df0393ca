"""The tests run on what ships. Python's defaults differ between versions, those for TLS among them."""

import sys

from headrace_lab.interpreter import shipped_version


def test_tests_run_on_the_python_of_the_image():
    running = f"{sys.version_info.major}.{sys.version_info.minor}"
    assert running == shipped_version(), "run the tests through make or hack/lab, which rebuild .venv"
