"""With this folder on its path, capture cuts even a small table into many ranges."""

import sys

if any(it.endswith("capture/config.json") for it in sys.orig_argv):
    from headrace.capture.ranges import server

    server.MOST_ROWS = 3
