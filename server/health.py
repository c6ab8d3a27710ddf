"""The probe."""

from fastapi import APIRouter

router = APIRouter()


@router.get("/healthz")
async def health() -> dict[str, str]:
    """The process answers. It leaves the database out, whose outage no restart would end."""
    return {"status": "ok"}
