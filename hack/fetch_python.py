"""Installs the Python that the image ships, and prints its path. hack/lab runs this before .venv exists."""

import sys
from pathlib import Path
from types import ModuleType

# The package's own __init__ imports the servers, and with them libraries that are not installed yet.
package = sys.modules["headrace_lab"] = ModuleType("headrace_lab")
package.__path__ = [str(Path(__file__).with_name("headrace_lab"))]

from headrace_lab.errors import LabError  # noqa: E402
from headrace_lab.interpreter import shipped_python  # noqa: E402

try:
    print(shipped_python() / "bin" / "python3")
except LabError as error:
    sys.exit(f"lab: {error}")
