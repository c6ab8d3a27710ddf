"""The limit on open files. Each connection is one, and macOS allows a process 256 at first."""

import resource


def allow_open_files(wanted: int) -> int:
    """Raise the limit as far as is wanted and permitted, and return how many of them it allows."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if 0 <= soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return allowed
