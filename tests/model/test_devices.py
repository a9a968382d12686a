"""The choice of device, precision and kernels, on described machines."""

import numpy as np
import pytest
import torch

import rbsam
from rbsam.backbones import cpu
from rbsam.backbones.cpu import CpuKernels
from rbsam.backbones.devices import autocast, choose_device, choose_precision
from rbsam.errors import UserError


@pytest.fixture
def with_cards(monkeypatch):
    def install(cards, builds):
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(cards))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cards))
        monkeypatch.setattr(torch.cuda, "get_device_capability", cards.__getitem__)
        monkeypatch.setattr(torch.cuda, "get_arch_list", builds.split)

    return install


@pytest.mark.parametrize(
    ("card", "builds", "expected"),
    [
        ((6, 1), "sm_75 sm_86 sm_120 compute_120", "cpu"),
        ((7, 0), "sm_75 sm_86", "cpu"),
        ((8, 9), "sm_75 sm_86", "cuda"),
        ((9, 0), "sm_90a", "cuda"),
        ((12, 0), "sm_75 sm_90", "cpu"),
        ((12, 0), "sm_75 sm_90 compute_90", "cuda"),
        ((12, 1), "sm_100 sm_120", "cuda"),
        ((9, 4), "gfx90a gfx942", "cuda"),
    ],
)
def test_auto_takes_only_a_card_that_the_build_supports(with_cards, card, builds, expected):
    with_cards([card], builds)
    assert choose_device("auto") == expected


def test_a_device_that_cannot_run_is_refused_with_the_reason(with_cards):
    with_cards([(6, 1), (8, 6)], "sm_86")
    assert choose_device("cuda:1") == "cuda"
    reasons = {"gpu": "capability 6.1", "cuda:2": "no cuda:2", "mps": "no mps", "tpu": "got tpu"}
    for asked, reason in reasons.items():
        with pytest.raises(UserError, match=reason):
            choose_device(asked)


@pytest.mark.parametrize(("native", "fastest"), [(False, "fp32"), (True, "bf16")])
def test_only_fastest_means_bf16(monkeypatch, tiny_as_vit_b, native, fastest):
    monkeypatch.setattr(cpu, "best_kernels", lambda: CpuKernels(native_bf16=native))
    assert choose_precision("fastest", "cpu") == "fp32"
    monkeypatch.delenv("RBSAM_AUTO_BF16")
    devices = ("cpu", "cuda", "mps")
    assert [choose_precision("auto", device) for device in devices] == ["fp32", "fp16", "fp32"]
    assert [choose_precision("fastest", device) for device in devices] == [fastest, "fp16", "fp32"]
    assert rbsam.load_predictor(device="cpu").precision == fastest
    assert rbsam.load_predictor(device="cpu", precision="fp32").precision == "fp32"
    with pytest.raises(UserError, match=r"precision must be .* got int4"):
        rbsam.load_predictor(precision="int4")


@pytest.mark.parametrize(
    ("vectors", "features", "expected"),
    [
        ("AVX2", "sse4a", CpuKernels()),
        ("DEFAULT", "", CpuKernels()),
        ("AVX512", "", CpuKernels(onednn_linear=True)),
        ("AVX512", "amx_bf16", CpuKernels(onednn_linear=True, native_bf16=True)),
        ("AVX512", "sse4a avx512_bf16", CpuKernels(True, True, True)),
    ],
)
def test_the_kernels_follow_from_the_cpu(monkeypatch, vectors, features, expected):
    found = {name: name in features.split() for name in ("sse4a", "avx512_bf16", "amx_bf16")}
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: vectors)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: found, raising=False)
    for name in cpu.ONEDNN_OPERATORS:
        monkeypatch.setattr(torch.ops.mkldnn, name, lambda: True, raising=False)
    assert cpu.best_kernels.__wrapped__() == expected
    monkeypatch.setattr(cpu, "ONEDNN_OPERATORS", ["_an_operator_that_this_build_lacks"])
    assert cpu.best_kernels.__wrapped__() == CpuKernels()


def test_selection_takes_bf16_only_if_fast_or_asked(monkeypatch, tiny_as_vit_b, tmp_path):
    monkeypatch.setattr(cpu, "best_kernels", lambda: CpuKernels(native_bf16=True))
    monkeypatch.delenv("RBSAM_AUTO_BF16")
    used = []

    def recorded(device, precision):
        used.append(precision)
        return autocast(device, "fp32")

    monkeypatch.setattr("rbsam.backbones.devices.autocast", recorded)
    image = np.random.default_rng(0).integers(256, size=(32, 32), dtype=np.uint8)
    cases = [(False, "auto", "fp32"), (True, "auto", "bf16"), (True, "fp32", "fp32")]
    for number, (fast, asked, expected) in enumerate(cases):
        used.clear()
        store = tmp_path / f"store{number}"
        rbsam.select_block([image], fast=fast, precision=asked, device="cpu", cache_dir=store)
        assert set(used) == {expected}
