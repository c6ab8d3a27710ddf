"""The first page."""

from datetime import timedelta

from starlette.responses import Response

from ...operations.configuration.providers import list_providers
from ...operations.doctor.findings import attempt
from ...operations.doctor.replication import check_slot, check_unused_slot
from ...operations.health.judgement import judge
from ...operations.status import database_time, read_status
from ...operations.trends import compare_retries, throughput
from .concern_actions import action_for, can_be_tried
from .paging import paged
from .stages import provider_stage, stream_stages, sweep_stage
from .visits import Pages, Visit

pages = Pages()

_CHARTED = timedelta(hours=1)


@pages.page("GET", "")
def overview(visit: Visit) -> Response:
    connection, resources = visit.connection, visit.resources
    found = resources.stream_watch.findings()
    status = read_status(connection)
    concerns = judge(status, found or [])
    check = check_slot if status.streaming else check_unused_slot
    slot = attempt("slot", lambda: check(connection, resources.store.names))
    stream = stream_stages(status, slot, found)
    providers = [
        provider_stage(concerns, provider)
        for provider in list_providers(connection, resources.delivery)
    ]
    retries = compare_retries(connection, status.recent_retries_by_tenant)
    minutes = throughput(connection, _CHARTED)
    return visit.show(
        "overview",
        status=status,
        concerns=concerns,
        waits=paged(visit, lambda most, skip: status.waits[skip : skip + most]),
        action_for=action_for,
        can_be_tried=can_be_tried,
        stages=[*stream, sweep_stage(status), *providers],
        checking=found is None,
        retries=retries,
        minutes=minutes,
        peak=max(minute["accepted"] + minute["others"] for minute in minutes),
        live=bool(visit.field("live")),
        now=database_time(connection),
    )
