"""Runs one program, and ends it when its owner is gone, however the owner went.

Standard input is a pipe that only the owner holds open, so the kernel closes it even after
SIGKILL. Standard output reports two lines: the program's process ID, then its exit code.
This file runs as a script and needs only the standard library.
"""

import os
import pwd
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

GRACE_SECONDS = 3


def launch(command: list[str], user: str) -> subprocess.Popen[bytes]:
    account = pwd.getpwnam(user) if user else None
    return subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=sys.stderr,
        process_group=0,
        user=account.pw_uid if account else None,
        group=account.pw_gid if account else None,
        extra_groups=[] if account else None,
    )


def end_with_owner(program: subprocess.Popen[bytes], halt_signal: int) -> None:
    os.read(sys.stdin.fileno(), 1)
    program.send_signal(halt_signal)
    program.send_signal(signal.SIGCONT)
    time.sleep(GRACE_SECONDS)
    program.kill()


def report(number: int) -> None:
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), b"%d\n" % number)


def main(halt_signal: str, user: str, *command: str) -> None:
    # Handlers, not SIG_IGN, which the program would inherit.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    try:
        program = launch(list(command), user)
    except OSError as error:
        sys.exit(str(error))
    report(program.pid)
    threading.Thread(target=end_with_owner, args=(program, int(halt_signal)), daemon=True).start()
    exit_code = program.wait()
    # Whatever the program started goes with it. macOS refuses a group that holds only zombies.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(program.pid, signal.SIGKILL)
    report(exit_code)


if __name__ == "__main__":
    main(*sys.argv[1:])
