"""Faster matrix products on a CPU."""

import torch
from torch import Tensor, nn

_TYPICAL_ROWS = 64


class PackedLinear(nn.Module):
    """A float32 linear layer whose weights oneDNN has laid out once, for its own kernels.

    The default kernel repacks the weights on each call, which dominates at decoding's few rows.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(
            linear.weight.detach(), _TYPICAL_ROWS
        )
        self.bias = linear.bias

    def forward(self, rows: Tensor) -> Tensor:
        output: Tensor = torch.ops.mkldnn._linear_pointwise(
            rows, self._packed, self.bias, "none", [], ""
        )
        return output


def pack_linears(module: nn.Module) -> None:
    """Replace the plain float32 linear layers on the CPU, where this build of torch can."""
    if not torch.backends.mkldnn.is_available():  # type: ignore[no-untyped-call]
        return
    for name, child in list(module.named_children()):
        if type(child) is nn.Linear and child.weight.is_cpu and child.weight.dtype == torch.float32:
            setattr(module, name, PackedLinear(child))
        else:
            pack_linears(child)
