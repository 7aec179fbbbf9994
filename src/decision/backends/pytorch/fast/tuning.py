"""How the fast path cuts up its work on each kind of device."""

from dataclasses import dataclass, replace

import torch

from decision.backends.pytorch.attention import FLASH_HEAD_WIDTH
from decision.backends.pytorch.fast.specs import Architecture
from decision.backends.pytorch.hardware import Placement

_NO_LAYERS = Architecture(())


def compiled_attention_suits(placement: Placement) -> bool:
    """Our kernel multiplies in float32, where PyTorch's can use Intel's matrix units for bf16."""
    return placement.device.type == "cpu" and not (placement.precision == "bf16" and torch.cpu._is_amx_tile_supported())


@dataclass(frozen=True)
class Tuning:
    """The defaults suit a CPU, where arithmetic is dear and a call is cheap. On a GPU it is the other way round."""

    pass_tokens: int = 768
    pass_nodes: int = 48  # Each may hold a recurrent state until its pass ends.
    cache_bytes: int = 512 * 2**20
    block_rows: int = 128  # Queries in one attention call. Each call stops at its last query's key.
    group_waste: int = 8192  # Masked-out query-key pairs that cost as much as gathering keys for another group.
    far_tokens: int | None = 256  # Ancestors this long are read in place and unmasked. Only the CPU kernel can.
    unmasked_lines: bool = False  # Read a single line of descent with no mask, as CUDA's flash kernel can in bf16.
    pad_waves: bool = False  # Scan the linear layers over many padded nodes at once.
    graphs: bool = False
    compiled_attention: bool = False  # Our own kernel, which needs no blocks, groups or masks.

    @classmethod
    def of(
        cls, placement: Placement, architecture: Architecture = _NO_LAYERS, *, deterministic: bool = False
    ) -> "Tuning":
        device, bf16 = placement.device, placement.precision == "bf16"
        tuning = cls(compiled_attention=compiled_attention_suits(placement))
        if device.type != "cpu":
            tuning = cls(block_rows=1024, group_waste=2**19, far_tokens=None, pad_waves=True)
        if device.type == "cuda":
            experts = any(layer.mlp.experts for layer in architecture.layers)
            flash = bf16 and all(each.head_width <= FLASH_HEAD_WIDTH for each in architecture.attentions)
            # Anywhere else, grouped_mm reads its offsets back to the host, which no graph can record.
            graphs = not experts or (bf16 and torch.cuda.get_device_capability(device)[0] in (9, 10))
            tuning = replace(tuning, pass_tokens=4096, pass_nodes=64, cache_bytes=2 * 2**30)
            tuning = replace(tuning, unmasked_lines=flash, graphs=graphs)
        # Both make the order of a sum depend on earlier requests.
        return replace(tuning, cache_bytes=0, graphs=False) if deterministic else tuning
