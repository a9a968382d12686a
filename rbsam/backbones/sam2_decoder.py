"""SAM 2's mask decoder. Its layers keep the names that they have in the weights file.

A few tokens, which stand for the prompt and the outputs, exchange what they know with the cells of
the terminal map. The cells are then enlarged, and each mask's token says how to read them.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rbsam.backbones.model import Decoded
from rbsam.backbones.sam2_prompts import ChannelNorm, encode_positions

HEADS = 8
MASKS = 4  # the mask for an unambiguous prompt, and three alternatives


class Perceptron(nn.Module):
    """Linear layers with ReLUs between them. `middle_layers` of them keep the hidden width."""

    def __init__(self, inputs: int, hidden: int, outputs: int, middle_layers: int = 1) -> None:
        super().__init__()
        self.proj_in = nn.Linear(inputs, hidden)
        self.layers = nn.ModuleList(nn.Linear(hidden, hidden) for _ in range(middle_layers))
        self.proj_out = nn.Linear(hidden, outputs)

    def forward(self, x: Tensor) -> Tensor:
        for layer in (self.proj_in, *self.layers):
            x = F.relu(layer(x))
        return self.proj_out(x)


class Attention(nn.Module):
    """Attention between vectors of `width` channels C, whose heads share `inner_width`."""

    def __init__(self, width: int, inner_width: int) -> None:
        super().__init__()
        self.q_proj = nn.Linear(width, inner_width)
        self.k_proj = nn.Linear(width, inner_width)
        self.v_proj = nn.Linear(width, inner_width)
        self.o_proj = nn.Linear(inner_width, width)

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Return what queries (N, Q, C) gather from keys and values (N, K, C), as (N, Q, C)."""
        projected = self.q_proj(queries), self.k_proj(keys), self.v_proj(values)
        q, k, v = (part.unflatten(-1, (HEADS, -1)).transpose(1, 2) for part in projected)
        gathered = F.scaled_dot_product_attention(q, k, v)
        return self.o_proj(gathered.transpose(1, 2).flatten(2))


class TwoWayBlock(nn.Module):
    """The tokens attend to each other and to the cells, and then the cells to the tokens."""

    def __init__(self, width: int, is_first: bool) -> None:
        super().__init__()
        self.is_first = is_first
        self.self_attn = Attention(width, width)
        self.layer_norm1 = nn.LayerNorm(width)
        self.cross_attn_token_to_image = Attention(width, width // 2)
        self.layer_norm2 = nn.LayerNorm(width)
        self.mlp = Perceptron(width, 8 * width, width, middle_layers=0)
        self.layer_norm3 = nn.LayerNorm(width)
        self.cross_attn_image_to_token = Attention(width, width // 2)
        self.layer_norm4 = nn.LayerNorm(width)

    def forward(
        self, tokens: Tensor, cells: Tensor, token_positions: Tensor, cell_positions: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the new tokens (N, T, C) and cells (N, S S, C).

        Queries and keys have their positions added, and values do not.
        """
        if self.is_first:  # the tokens still equal their positions
            tokens = self.self_attn(tokens, tokens, tokens)
        else:
            placed_tokens = tokens + token_positions
            tokens = tokens + self.self_attn(placed_tokens, placed_tokens, tokens)
        tokens = self.layer_norm1(tokens)

        placed_cells = cells + cell_positions
        from_cells = self.cross_attn_token_to_image(tokens + token_positions, placed_cells, cells)
        tokens = self.layer_norm2(tokens + from_cells)
        tokens = self.layer_norm3(tokens + self.mlp(tokens))
        from_tokens = self.cross_attn_image_to_token(placed_cells, tokens + token_positions, tokens)
        return tokens, self.layer_norm4(cells + from_tokens)


class MaskDecoder(nn.Module):
    """Decodes MASKS masks for each of N prompts, from maps of `width` channels C."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.frequencies = nn.Parameter(torch.empty(2, width // 2))
        # Only video reads the first of these, but the other tokens attend to it.
        self.obj_score_token = nn.Parameter(torch.empty(1, width))
        self.iou_token = nn.Parameter(torch.empty(1, width))
        self.mask_tokens = nn.Parameter(torch.empty(MASKS, width))
        self.layers = nn.ModuleList([TwoWayBlock(width, True), TwoWayBlock(width, False)])
        self.final_attn_token_to_image = Attention(width, width // 2)
        self.layer_norm_final_attn = nn.LayerNorm(width)

        self.upscale_conv1 = nn.ConvTranspose2d(width, width // 4, kernel_size=2, stride=2)
        self.upscale_layer_norm = ChannelNorm(width // 4)
        self.upscale_conv2 = nn.ConvTranspose2d(width // 4, width // 8, kernel_size=2, stride=2)
        readers = [Perceptron(width, width, width // 8) for _ in range(MASKS)]
        self.output_hypernetworks_mlps = nn.ModuleList(readers)
        self.iou_prediction_head = Perceptron(width, width, MASKS)

    def forward(
        self, terminal: Tensor, finer: tuple[Tensor, ...], prompt_tokens: Tensor
    ) -> Decoded:
        """Return the masks' logits (N, MASKS, 4 S, 4 S) and their quality (N, MASKS).

        Args:
            terminal: (N, C, S, S), or (1, C, S, S) if all prompts share it.
            finer: The maps (1, C / 8, 4 S, 4 S) and (1, C / 4, 2 S, 2 S).
            prompt_tokens: (N, T, C).
        """
        count, side = len(prompt_tokens), terminal.shape[-1]
        output_tokens = torch.cat([self.obj_score_token, self.iou_token, self.mask_tokens])
        tokens = torch.cat([output_tokens.expand(count, -1, -1), prompt_tokens], dim=1)
        cells = terminal.permute(0, 2, 3, 1).flatten(1, 2).expand(count, -1, -1)
        tokens, cells = self._exchange(tokens, cells, self._cell_positions(side))

        first_stage, second_stage = finer
        coarse = cells.unflatten(1, (side, side)).permute(0, 3, 1, 2)
        middle = F.gelu(self.upscale_layer_norm(self.upscale_conv1(coarse) + second_stage))
        fine = F.gelu(self.upscale_conv2(middle) + first_stage)  # (N, C / 8, 4 S, 4 S)

        iou_token, mask_tokens = tokens[:, 1], tokens[:, 2 : 2 + MASKS].unbind(dim=1)
        readers = self.output_hypernetworks_mlps
        weights = torch.stack([read(token) for read, token in zip(readers, mask_tokens)], dim=1)
        logits = (weights @ fine.flatten(2)).unflatten(2, fine.shape[2:])
        return Decoded(logits, self.iou_prediction_head(iou_token).sigmoid())

    def _exchange(
        self, tokens: Tensor, cells: Tensor, cell_positions: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Run the transformer. The tokens as they come in serve as their own positions."""
        token_positions = tokens
        for layer in self.layers:
            tokens, cells = layer(tokens, cells, token_positions, cell_positions)
        queries, keys = tokens + token_positions, cells + cell_positions
        tokens = tokens + self.final_attn_token_to_image(queries, keys, cells)
        return self.layer_norm_final_attn(tokens), cells

    def _cell_positions(self, side: int) -> Tensor:
        """The positions (S S, C) of the cells' centres, row by row."""
        centres = (torch.arange(side, device=self.frequencies.device) + 0.5) / side
        fractions = torch.stack(torch.meshgrid(centres, centres, indexing="xy"), dim=-1)
        return encode_positions(fractions.flatten(0, 1), self.frequencies)
