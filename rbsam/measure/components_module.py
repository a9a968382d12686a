"""The LightningModule that fills the components table."""

import torch

from rbsam.backbones import devices
from rbsam.gtee.energy import components
from rbsam.measure.frozen import Batch, FrozenModule
from rbsam.measure.tasks import components_row

CPU_PIXELS = 4 * 256**2  # in a batch: enough for efficient products, yet a kill loses little


class ComponentsModule(FrozenModule):
    """Measures g_local, D and M of the candidates."""

    description = "Measuring candidates"

    def batch_size(self, device: torch.device, models: int) -> int:
        return max(super().batch_size(device, models), CPU_PIXELS // self.image_size**2)

    def measure(self, batch: Batch) -> None:
        base = batch.tasks[0].base
        extras = list(dict.fromkeys(extra for task in batch.tasks for extra in task.extras))
        images, graphs = self.encoder_inputs(batch)
        with devices.autocast(self.device.type, self.precision):
            measured = components(self.model.image_encoder, images, graphs, extras, base)
        for task, values in zip(batch.tasks, measured.cpu()):  # values: (candidate, 3)
            self.check_finite(values, task.sample.name)
            by_extra = dict(zip(extras, values.tolist()))
            rows = {components_row(base, extra): by_extra[extra] for extra in task.extras}
            self.store.write(task.entry, rows)
