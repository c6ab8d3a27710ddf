"""The cases. Each arranges a stage, on which the good tenant is then measured.

Workers start after a case has run, unless it starts them itself.
"""

from ..stage import Stage
from ..trial import Case
from . import backlogs, hours, http_clients, pods, replies, slow_mail


def baseline(stage: Stage) -> None:
    """No neighbour."""


CASES: dict[str, Case] = {
    case.__name__: case
    for case in (
        baseline,
        *replies.CASES,
        *slow_mail.CASES,
        *backlogs.CASES,
        *hours.CASES,
        *pods.CASES,
        *http_clients.CASES,
    )
}
