"""The constants of fusion, and the store's key for fused masks. Nothing here imports torch."""

from dataclasses import asdict, astuple, dataclass

from rbsam.outline.views import Views
from rbsam.store import digest

VERSION = 1  # raised whenever a change to the code of fusion.py would change a mask


@dataclass(frozen=True)
class FusionConstants:
    """Every number on which a fused mask depends. Lengths are in cells of the grid over the box."""

    grid_side: int = 96
    max_logit: float = 8  # logits are clipped to this, so that no single mask outvotes the rest

    # The terms of a mask's merit, which is the logarithm of its weight in the vote. They were
    # chosen on marine-debris's train and val, and on simulated wrecks.
    reach_weight: float = 20  # for the share of the box's rows and columns that it touches
    stability_weight: float = 5  # for keeping its area when the threshold moves
    stability_logit: float = 1  # how far the threshold moves, up and down
    rim_weight: float = 40  # against the share of the box's rim that it covers
    max_rim_share: float = 0.3  # or a barge that fills its box would lose to its parts
    shadow_weight: float = 20  # against its share that lies in shadow
    seabed_band: tuple[int, int] = (4, 16)  # from the box's sides: where a mask of seabed lies

    shadow_grey: float = 0.35  # a shadow is darker than this share of the box's mean grey
    gap_radius: int = 4  # shadow does not pass through a gap in the hull narrower than twice this
    surround: int = 12  # a cast shadow goes on at least this far outside the box
    smoothing: float = 1  # the standard deviation of the blur that removes speckle


CONSTANTS = FusionConstants()

# These act on include and exclude points alone, so the keys of boxes leave them out.
CLICK_WEIGHT = 30  # of merit for each point that a mask obeys: more than any other term
CLICK_LOGIT = 4  # a point that no mask obeys gets this logit by force
CLICK_RADIUS = 5  # cells: the standard deviation of the spot that is forced
FADE_RADIUS = 24  # cells: that of the area in which a point overrules the locator's mask
CLICKS = CLICK_WEIGHT, CLICK_LOGIT, CLICK_RADIUS, FADE_RADIUS

# Release 0.1.0 left the constants out of its keys. This is the digest of those that it had.
UNKEYED_CONSTANTS = "01f83fd802ca8f473de5f6d41bffe007"


def fusion_key(views: Views) -> list[object]:
    """List what a fused mask depends on besides the model, the image and the box."""
    key: list[object] = [VERSION, [astuple(view) for view in views]]
    constants = digest(asdict(CONSTANTS))
    if constants != UNKEYED_CONSTANTS:
        key.append(constants)
    return key
