"""Small pieces of the app's sentences."""

from rbsam.survey.contact_report.wording import degrees_and_minutes


def counted(count: int, noun: str) -> str:
    """Such as "1 file" or "2 files"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def position_text(longitude: float, latitude: float) -> str:
    """A position as on a chart."""
    return f"{degrees_and_minutes(latitude, 'NS')}, {degrees_and_minutes(longitude, 'EW')}"
