"""Every CPU's kernels, forced on this one, against PyTorch's own results."""

import copy
import gc
import pickle
import platform

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from rbsam.backbones import chunked_attention, cpu, kernels, onednn
from rbsam.backbones.cpu import CpuKernels
from rbsam.backbones.hiera import HieraBlock
from rbsam.backbones.lora import LoRALinear
from rbsam.backbones.sam2_model import BLOCK_RENAMES
from rbsam.backbones.tensors import fill, renamed
from rbsam.backbones.vit_block import run_block
from rbsam.backbones.weights import load_sam

HAS_ONEDNN = cpu.has_onednn() and platform.machine() in ("x86_64", "AMD64")
HAS_ONEDNN_BF16 = HAS_ONEDNN and torch.ops.mkldnn._is_mkldnn_bf16_supported()
CPUS = {
    "AVX2": CpuKernels(),
    "Intel AVX-512": CpuKernels(onednn_linear=True),
    "AMD AVX-512": CpuKernels(onednn_linear=True, onednn_attention=True),
    "AMD bf16": CpuKernels(onednn_linear=True, onednn_attention=True, native_bf16=True),
}
FP32_CPUS = list(CPUS)[:3]
WINDOWED, GLOBAL = 1, 2  # blocks of the tiny SAM


@pytest.fixture
def use_cpu(monkeypatch):
    """Take the kernels of one of CPUS, also for the tiny layers and maps of these tests."""

    def use(name):
        if CPUS[name].onednn_linear and not HAS_ONEDNN:
            pytest.skip("needs oneDNN on x86")
        if CPUS[name].native_bf16 and not HAS_ONEDNN_BF16:
            stand_in_for_bf16_operators(monkeypatch)
        monkeypatch.setattr(cpu, "best_kernels", lambda: CPUS[name])
        monkeypatch.setattr(kernels, "SMALLEST_WEIGHT", 0)
        monkeypatch.setattr(kernels, "SMALLEST_PRODUCT", 2**14)
        monkeypatch.setattr(chunked_attention, "FUSED_ELEMENTS", 2**17)
        monkeypatch.setattr(chunked_attention, "SEPARATE_ELEMENTS", 2**17)

    return use


def stand_in_for_bf16_operators(monkeypatch):
    """oneDNN refuses bf16 on this CPU. These stand-ins are as strict about types."""

    def pointwise(x, weight, bias, activation, *_):
        with torch.autocast("cpu", enabled=False):
            y = F.linear(x, weight, bias)
        return F.gelu(y) if activation == "gelu" else y

    def binary(x, addend, weight, bias, _):
        assert addend.dtype == x.dtype
        return addend + pointwise(x, weight, bias, "none")

    pointwise.binary = binary
    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", pointwise)
    monkeypatch.setattr(torch.ops.mkldnn, "_reorder_linear_weight", lambda w, _: w.clone())


@pytest.fixture(scope="module")
def blocks(tiny_weights):
    return load_sam(tiny_weights).image_encoder.blocks


@pytest.fixture(scope="module")
def hiera_blocks():
    """Windowed, pooling, global, pooling and windowed blocks, whose windows leave a rest."""
    from transformers import Sam2HieraDetConfig
    from transformers.models.sam2.modeling_sam2 import Sam2MultiScaleBlock

    config = Sam2HieraDetConfig(
        embed_dim_per_stage=[16, 32, 64, 128],
        window_size_per_stage=[8, 14, 7, 7],
        global_attention_blocks=[2],
    )
    config._attn_implementation = "sdpa"
    torch.manual_seed(0)
    places = [(0, 0), (1, 0), (1, 1), (2, 0), (2, 1)]  # each block's stage, and its place in it
    built = [Sam2MultiScaleBlock(config, *place, index) for index, place in enumerate(places)]
    return nn.ModuleList(built).requires_grad_(False)


def noise(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def frozen_layer(inputs=96, outputs=160):
    torch.manual_seed(0)
    return nn.Linear(inputs, outputs).requires_grad_(False)


def relative_error(ours, expected):
    return ((ours.float() - expected.float()).norm() / expected.float().norm()).item()


def output_and_gradient(function, x):
    x = x.clone().requires_grad_()
    y = function(x)
    return y, *torch.autograd.grad(y, x, noise(*y.shape, seed=1).to(y.dtype))


@pytest.mark.parametrize("name", FP32_CPUS[:2])
@pytest.mark.parametrize("gelu", [False, True])
@pytest.mark.parametrize("rows", [1, 37, 1100])
def test_a_linear_layer_equals_pytorchs(use_cpu, name, gelu, rows):
    use_cpu(name)
    layer, x, residual = frozen_layer(), noise(rows, 2, 96).transpose(0, 1), noise(2, rows, 160)

    def stock(x):
        return F.gelu(layer(x)) if gelu else layer(x)

    def ours(x):
        return kernels.run_layer(layer, x, gelu, residual)

    torch.testing.assert_close(kernels.run_layer(layer, x, gelu), stock(x))
    torch.testing.assert_close(ours(x), residual + stock(x))
    expected = output_and_gradient(lambda x: residual + stock(x), x)
    torch.testing.assert_close(output_and_gradient(ours, x), expected)
    assert (layer.weight in onednn._PACKED) == CPUS[name].onednn_linear


@pytest.mark.parametrize("name", FP32_CPUS)
@pytest.mark.parametrize(("index", "side"), [(WINDOWED, 9), (WINDOWED, 31), (GLOBAL, 33)])
def test_a_block_and_its_gradient_equal_stock(use_cpu, blocks, name, index, side):
    use_cpu(name)
    x = noise(2, side, side, 32)
    expected = output_and_gradient(blocks[index], x)
    ours = output_and_gradient(lambda x: run_block(blocks[index], x), x)
    torch.testing.assert_close(ours, expected, atol=2e-5, rtol=0)
    with torch.inference_mode():
        torch.testing.assert_close(run_block(blocks[index], x), expected[0], atol=2e-5, rtol=0)


@pytest.mark.parametrize("name", ["AVX2", "AMD bf16"])
@pytest.mark.parametrize(("index", "side"), [(WINDOWED, 16), (GLOBAL, 32)])
def test_bf16_is_close_and_its_sums_stay_in_fp32(use_cpu, blocks, name, index, side):
    use_cpu(name)
    x = noise(1, side, side, 32)
    expected = output_and_gradient(blocks[index], x)
    with torch.autocast("cpu", torch.bfloat16):
        inferred = run_block(blocks[index], x)
    half_block = torch.autocast("cpu", torch.bfloat16)(lambda x: run_block(blocks[index], x))
    trained, gradient = output_and_gradient(half_block, x)
    assert inferred.dtype == trained.dtype == torch.float32
    for ours in (inferred, trained):
        assert 1e-4 < relative_error(ours - x, expected[0] - x) < 0.02
    assert relative_error(gradient, expected[1]) < 0.02


@pytest.mark.parametrize("name", CPUS)
@pytest.mark.parametrize(("index", "side"), [(0, 20), (1, 18), (2, 24), (3, 16), (4, 9)])
def test_a_hiera_block_equals_the_librarys(use_cpu, hiera_blocks, name, index, side):
    use_cpu(name)
    block, is_half = hiera_blocks[index], CPUS[name].native_bf16
    x = noise(2, side, side, block.dim)
    own = HieraBlock(block.dim, block.dim_out, block.attn.num_attention_heads, block.window_size)
    tensors = renamed(block.state_dict(prefix="blocks.0."), BLOCK_RENAMES)
    fill(nn.ModuleDict({"blocks": nn.Sequential(own)}), tensors)
    with torch.autocast("cpu", torch.bfloat16, enabled=is_half):
        ours = own.requires_grad_(False)(x)
    assert ours.dtype == torch.float32
    assert relative_error(ours, block(x)) < (0.02 if is_half else 1e-6)


def test_emulated_bf16_equals_pytorchs_bf16_kernels(use_cpu):
    use_cpu("AVX2")
    layer, x = frozen_layer(), noise(50, 96)
    a, b, addend = (noise(3, *shape).bfloat16() for shape in ((20, 64), (64, 30), (20, 30)))
    with torch.autocast("cpu", torch.bfloat16):
        pairs = [(kernels.run_layer(layer, x), layer(x))]
    pairs.append((kernels.product(a, b, addend.clone()), torch.baddbmm(addend, a, b)))
    pairs.append((kernels.einsum("gmk,gkn->gmn", a, b), torch.bmm(a, b)))
    for ours, expected in pairs:
        assert ours.dtype == torch.bfloat16
        assert (ours == expected).float().mean() > 0.99  # the order of a sum can move a last bit
        torch.testing.assert_close(ours, expected)


CHANGES = {
    "in place": lambda layer: layer.weight[5, 7].add_(1),
    "through .data": lambda layer: layer.weight.data[-50:].mul_(2),
    "new data": lambda layer: setattr(layer.weight, "data", noise(160, 96)),
    "load_state_dict": lambda layer: layer.load_state_dict(nn.Linear(96, 160).state_dict()),
    "assigned": lambda layer: layer.load_state_dict(nn.Linear(96, 160).state_dict(), assign=True),
    "moved": lambda layer: layer.half().float(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_packed_weight_follows_its_layer(use_cpu, change):
    use_cpu("Intel AVX-512")
    layer, x = kernels.accelerate(frozen_layer()), noise(9, 96)
    before = output_and_gradient(layer, x)
    CHANGES[change](layer)
    after = output_and_gradient(layer, x)
    expected = output_and_gradient(lambda x: F.linear(x, layer.weight, layer.bias), x)
    torch.testing.assert_close(after, expected)
    assert not after[0].equal(before[0])


def test_a_layer_made_in_inference_mode_is_packed_and_followed(use_cpu):
    use_cpu("Intel AVX-512")
    with torch.inference_mode():
        layer, x = kernels.accelerate(frozen_layer()), noise(9, 96)
        layer(x)
        layer.weight.mul_(2)
        torch.testing.assert_close(layer(x), F.linear(x, layer.weight, layer.bias))


def test_a_weight_is_packed_once_and_never_saved(use_cpu):
    use_cpu("Intel AVX-512")
    model, x = kernels.accelerate(nn.Sequential(frozen_layer())), noise(9, 96)
    size, expected = len(pickle.dumps(model)), model(x)
    weight = model[0].weight
    assert onednn.packed(weight, torch.float32) is onednn.packed(weight, torch.float32)
    assert list(model.state_dict()) == ["0.weight", "0.bias"]
    assert len(pickle.dumps(model)) == size
    assert pickle.loads(pickle.dumps(model))(x).equal(expected)
    assert copy.deepcopy(model)(x).equal(expected)
    gc.collect()
    copies = len(onednn._PACKED)
    del model, weight
    assert len(onednn._PACKED) == copies - 1


def test_trained_layers_get_their_gradients(use_cpu):
    x, gradients = noise(40, 96), {}
    for name in FP32_CPUS[:2]:
        use_cpu(name)
        lora = LoRALinear(frozen_layer(), rank=2)
        nn.init.normal_(lora.B)
        model = kernels.accelerate(nn.Sequential(lora, frozen_layer(160, 96), nn.Linear(96, 5)))
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        gradients[name] = torch.autograd.grad(model(x).square().mean(), trained)
        torch.testing.assert_close(kernels.run_layer(lora.merged(), x), lora(x))
    torch.testing.assert_close(*gradients.values())


def test_a_hook_on_a_layer_is_called():
    layer, x = frozen_layer(), noise(9, 96)
    layer.register_forward_hook(lambda module, inputs, output: 0 * output)
    assert not kernels.run_layer(layer, x).any()


@pytest.mark.parametrize(("index", "side"), [(WINDOWED, 16), (GLOBAL, 13)])
def test_flash_attention_can_take_the_gpu_path(blocks, gpu_path, monkeypatch, index, side):
    fused, calls = F.scaled_dot_product_attention, []

    def recorded(*tensors, scale):
        calls.append(tensors)
        return fused(*tensors, scale=scale)

    monkeypatch.setattr(F, "scaled_dot_product_attention", recorded)
    x = noise(2, side, side, 32)
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION), torch.autocast("cpu", torch.float16):
        ours = run_block(blocks[index], x)
    assert relative_error(ours - x, blocks[index](x) - x) < 0.005
    assert calls
    for q, k, v in calls:  # and no mask
        assert q.shape[-1] == k.shape[-1] == v.shape[-1] and q.shape[-1] % 8 == 0
        assert all(t.ndim == 4 and t.stride(-1) == 1 and t.dtype == torch.half for t in (q, k, v))
