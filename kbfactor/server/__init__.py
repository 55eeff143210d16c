"""`kbfactor serve`: the HTTP service, and its page in `page/`. It needs the extra `serve`."""
