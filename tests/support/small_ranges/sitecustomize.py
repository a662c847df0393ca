"""With this folder on its path, capture cuts even a small table into many ranges, or sends it in many pieces."""

import sys

if any(it.endswith("capture/config.json") for it in sys.orig_argv):
    from headrace.capture.ranges import reading, server, spooled
    from headrace.module.postgres import copy_out

    server.MOST_ROWS, reading.MOST_KEYLESS_ROWS = 3, 5
    copy_out.BLOCK_BYTES, spooled.SpooledChanges._most_bytes = 1_000, 50_000
