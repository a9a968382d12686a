"""Models whose answers are known, and a small survey. The app's worker processes import this."""

import threading
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy import ndimage
from survey.samples import model, write_xtf

from rbsam.app.server import listen, make_server
from rbsam.app.session import Session
from rbsam.app.setup import Setup
from rbsam.data.source import Window
from rbsam.detection.boxes import Finds
from rbsam.errors import UserError

# Around the two wrecks on a line of `write_xtf`, each 12 by 4 m.
STARBOARD_BOX, PORT_BOX = [[530, 66], [595, 134]], [[150, 66], [218, 134]]
CLICK_REACH = 12  # pixels of the view


def wait_for_file(path):
    while path and not Path(path).exists():
        time.sleep(0.02)


def load_model(gate=None, failure=None):
    """Whatever is bright is wreck, and a click paints or erases a square.

    It loads once the file `gate` exists, and fails for as long as the file `failure` does.
    """
    wait_for_file(gate)
    if failure and Path(failure).exists():
        raise UserError("Cannot download the weights.")

    def outline(view, prompt):
        mask = view > 150
        for points, value in ((prompt.include, True), (prompt.exclude, False)):
            for x, y in np.reshape(points, (-1, 2)).astype(int):
                mask[y - CLICK_REACH : y + CLICK_REACH, x - CLICK_REACH : x + CLICK_REACH] = value
        return mask, 0.9

    predictor = model()
    predictor.encode = lambda view, _: SimpleNamespace(outline=lambda p, _: outline(view, p))
    return predictor


def load_detector(gate=None):
    """It finds whatever is bright, and likes starboard best. b.xtf waits for the file `gate`."""

    def look(source, windows, turned=False):
        wait_for_file(gate if source.path.name == "b.xtf" else None)
        pieces, _ = ndimage.label(source.read(Window(0, 0, *source.shape), source.shape) > 150)
        spans = [span for span in ndimage.find_objects(pieces) if pieces[span].size > 400]
        boxes = np.reshape([(x.start, y.start, x.stop, y.stop) for y, x in spans], (-1, 4))
        scores = np.where(boxes[:, 0] > source.shape[1] / 2, 0.95, 0.8)
        return [Finds(boxes + np.array([-4.0, -4, 4, 4]), scores) for _ in windows]

    return SimpleNamespace(look=look, identity="bright")


def write_survey(folder):
    """Two lines over the same two wrecks."""
    folder.mkdir(parents=True)
    write_xtf(folder / "a.xtf")
    write_xtf(folder / "b.xtf", pings=190)
    return folder


def setup_for(survey, project, **settings):
    loaders = {"load_predictor": load_model, "load_detector": load_detector}
    return Setup(survey, project, **loaders | settings)


@contextmanager
def serving(setup):
    """Run the app in a thread of this process, and yield its session and its address."""
    with listen(0) as listener, Session(setup) as session:
        server = make_server(session)
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield session, f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def write_tiny_dino(folder):
    """The weights of a tiny random DINOv2, and a head for it that takes each window for a wreck."""
    import torch
    from safetensors.torch import save_file
    from transformers import Dinov2Config, Dinov2Model

    from rbsam.detection.features import Features
    from rbsam.detection.head import Head, write_head

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    dino = Dinov2Model(Dinov2Config(**sizes, image_size=518, patch_size=14))
    save_file(dino.state_dict(), folder / "dino.safetensors")
    head = Head(Features("none", "none", width=16, heads=2, blocks=(1,)), width=8)
    head.predict.bias.data = torch.tensor([2.0, 4.0, 4.0, 4.0, 4.0])
    write_head(folder / "head.safetensors", head, {})
    return folder / "dino.safetensors", folder / "head.safetensors"
