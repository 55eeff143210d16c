"""`kbfactor serve`: the HTTP service, and its page in `page/`. It needs the extra `serve`."""

from kbfactor.server.access import Access
from kbfactor.server.running import listening, run_server
from kbfactor.server.service import Service

__all__ = ["Access", "Service", "listening", "run_server"]
