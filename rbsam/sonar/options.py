"""The settings that say how to read a side-scan line."""

from dataclasses import dataclass

from rbsam.errors import UserError

CHOICES = {
    "frequency": ("high", "low"),
    "port_order": ("auto", "far_first", "near_first"),
    "heading": ("sensor", "course"),
}


@dataclass(frozen=True)
class SonarOptions:
    """How to read a line, where the file does not say or says wrongly: the `xtf.` settings."""

    frequency: str = "high"  # or low
    port_order: str = "auto"  # or far_first, near_first
    heading: str = "sensor"  # or course
    declination: float = 0.0  # degrees east, added to the sensor's heading
    layback: float | None = None  # metres, in place of the recorded layback or offset
    altitude: float | None = None  # metres, in place of the recorded or tracked altitude
    max_aspect: float = 5.0  # pixels that are longer than this are stretched for the model

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            value = getattr(self, name)
            if value not in choices:
                raise UserError(f"xtf.{name} must be one of {', '.join(choices)}; got {value}.")
