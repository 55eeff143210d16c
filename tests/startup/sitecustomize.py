"""Python runs this as it starts, in each process that a test starts.

Searches for garbage among the libraries' modules would be a fifth of such a process's time.
"""

import atexit
import gc

gc.set_threshold(100_000, 10, 100)
atexit.register(gc.freeze)
