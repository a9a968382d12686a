"""What GTEE measures: graph energy and drift, around one extra execution of a block."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from rbsam.backbones.encoder import Embedding, Encoder
from rbsam.backbones.repeats import SAM, Extra, Repeat, blocks_of, extended, route, route_before

TINY = 1e-12


class Graph(NamedTuple):
    """Edge weights between neighbouring tokens: high where the image's grey is alike."""

    across: Tensor  # (B, S, S - 1)
    down: Tensor  # (B, S - 1, S)


def intensity_graph(grey: Tensor, side: int) -> Graph:
    """Build the graph of images on a grid of `side` by `side` tokens.

    Args:
        grey: The padded images (B, size, size), from 0 to 255. `size` is a multiple of `side`.
        side: The number of tokens along each side of the grid.
    """
    # Bilinear interpolation to the grid is the mean of each patch's four central pixels. Rounding
    # decides which d count as positive, and so moves s: hence fp64, and a fixed order of sums.
    patch = grey.shape[-1] // side
    centre = ((patch - 1) // 2, patch // 2)
    four = [grey[:, y::patch, x::patch].double() / 255 for y in centre for x in centre]
    g = (four[0] + four[1] + four[2] + four[3]) / 4
    d_across, d_down = 3 * g.diff(dim=2) ** 2, 3 * g.diff(dim=1) ** 2
    d = torch.cat([d_across.flatten(1), d_down.flatten(1)], dim=1)
    # torch's median is the lower middle value, as the method asks.
    median = d.where(d > 0, torch.nan).nanmedian(dim=1).values.nan_to_num(0)
    s = median.clamp(min=1e-4)[:, None, None]
    return Graph(*(torch.exp(-d / (2 * s)).float() for d in (d_across, d_down)))


def energy(X: Tensor, graph: Graph) -> Tensor:
    """Return the Dirichlet energy (B,) of features X (B, S, S, C) on the graph of their grid."""
    across = graph.across * X.diff(dim=2).square().sum(-1)
    down = graph.down * X.diff(dim=1).square().sum(-1)
    return (across.sum((1, 2)) + down.sum((1, 2))) / 2


class Graphs:
    """The graphs of a batch of images, one for each grid on which features are met.

    Args:
        grey: The padded images (B, size, size), from 0 to 255. They stay on the CPU, where the
            graphs are built, because not every GPU has fp64.
    """

    def __init__(self, grey: Tensor) -> None:
        self.grey = grey.cpu()
        self._by_side: dict[int, Graph] = {}

    def energy(self, X: Tensor) -> Tensor:
        """Return the energy (B,) of features X (B, S, S, C), on the graph of their grid."""
        side = X.shape[1]
        if side not in self._by_side:
            across, down = intensity_graph(self.grey, side)
            self._by_side[side] = Graph(across.to(X.device), down.to(X.device))
        return energy(X, self._by_side[side])

    def terminal_energy(self, embedding: Embedding) -> Tensor:
        """Return the energy (B,) of an embedding's terminal map."""
        return self.energy(embedding.terminal.permute(0, 2, 3, 1))


def gain(before: Tensor, after: Tensor) -> Tensor:
    """Return the relative fall (B,) from one energy (B,) to another."""
    return (before - after) / (before + TINY)


def drift(U: Tensor, R: Tensor) -> Tensor:
    """Return M (B,): how far the mean token moves, against the spread of the tokens before.

    Args:
        U: The tokens (B, S, S, C) before the extra execution.
        R: The tokens after it.
    """
    mean_U, mean_R = U.mean((1, 2), keepdim=True), R.mean((1, 2), keepdim=True)
    rms = (U - mean_U).square().mean((1, 2, 3)).sqrt()
    return (mean_R - mean_U).flatten(1).norm(dim=1) / (U.shape[-1] ** 0.5 * rms + TINY)


def components(
    encoder: Encoder, images: Tensor, graphs: Graphs, extras: Sequence[Extra], base: Repeat = SAM
) -> Tensor:
    """Measure what each of some extra executions does to a model.

    Args:
        encoder: The model's encoder.
        images: Its normalised input (B, 3, size, size).
        graphs: The graphs of the same images.
        extras: The blocks and spans to try, one for each candidate.
        base: The repeat that the model has already.

    Returns:
        (B, candidates, 3): the local gain g_local, the terminal gain D and the drift M.
    """
    baseline = route(base, encoder.depth)
    candidate = {i: route(extended(base, i), encoder.depth) for i in extras}
    once = {i: route_before(base, i) for i in extras}  # ends in U = Bi(x)
    twice = {i: (*once[i], *blocks_of(i)) for i in extras}  # ends in R = Bi(U)
    routes = {baseline, *candidate.values(), *once.values(), *twice.values()}
    stages = dict(encoder.branches(images, routes))

    E_O = graphs.terminal_energy(encoder.neck(stages[baseline]))
    measured = []
    for i in extras:
        U, R = stages[once[i]][-1], stages[twice[i]][-1]
        g_local = gain(graphs.energy(U), graphs.energy(R))
        D = gain(E_O, graphs.terminal_energy(encoder.neck(stages[candidate[i]])))
        measured.append(torch.stack([g_local, D, drift(U, R)], dim=1))
    return torch.stack(measured, dim=1)
