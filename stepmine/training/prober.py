"""Training the prober, and choosing its threshold by cross-validation."""

import zlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from torch.nn import functional

from stepmine.models.prober import WEIGHTS
from stepmine.schemas.train_specs import ProberTrainSpec
from stepmine.training.metrics import require_finite, roc_auc

_DROPOUT = 0.2


@dataclass(frozen=True)
class Drafts:
    """Two for each problem: without passages, then with them."""

    families: list[str]
    states: np.ndarray
    """Hidden states, of shape [problem, draft, layer, dimension]."""
    correct: np.ndarray
    """Whether each draft is correct, of shape [problem, draft]."""


class Network(torch.nn.Module):
    """`models.prober.Prober` runs the same weights without torch."""

    mean: torch.Tensor
    spread: torch.Tensor

    def __init__(self, states: torch.Tensor, hidden: int, outputs: int) -> None:
        super().__init__()
        _, layers, width = states.shape
        self.register_buffer("mean", states.mean(dim=0))
        self.register_buffer("spread", states.std(dim=0) + 1e-5)
        self.inner = torch.nn.Parameter(torch.randn(layers, width, hidden) / width**0.5)
        self.shift = torch.nn.Parameter(torch.zeros(layers, hidden))
        self.outer = torch.nn.Parameter(torch.zeros(layers, hidden, outputs))
        self.bias = torch.nn.Parameter(torch.zeros(outputs))

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        inputs = functional.dropout((states - self.mean) / self.spread, _DROPOUT, self.training)
        hidden = functional.silu(torch.einsum("blw,lwh->blh", inputs, self.inner) + self.shift)
        return torch.einsum("blh,lho->bo", hidden, self.outer) / len(self.outer) + self.bias


def fit(drafts: Drafts, spec: ProberTrainSpec, folder: Path) -> dict[str, Any]:
    """Save a prober that has learnt from every draft. Returns its threshold and its figures."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    states = torch.tensor(drafts.states, device=device)
    correct = torch.tensor(drafts.correct, dtype=torch.float32, device=device)
    fold = torch.tensor(folds(drafts.families, spec.folds), device=device)
    chances = torch.ones(len(correct), 2, 2, dtype=torch.float64, device=device)
    for held in set(fold.tolist()):
        network = _trained(states[fold != held], correct[fold != held], spec)
        with torch.no_grad():
            logits = network(states[fold == held].flatten(0, 1))
        chances[fold == held, :, : logits.shape[1]] = (
            logits.double().sigmoid().unflatten(0, (-1, 2))
        )
    require_finite(chances)
    save_file(_trained(states, correct, spec).cpu().state_dict(), folder / WEIGHTS)

    held_out = chances.cpu().numpy()
    gains = held_out[:, 0, 1] - held_out[:, 0, 0]
    threshold = best_threshold(gains, drafts.correct, spec.retrieval_cost)
    retrieves = gains > threshold
    families = [family for family in drafts.families for _ in range(2)]
    auc = roc_auc(families, held_out[:, :, 0].ravel().tolist(), drafts.correct.ravel().tolist())
    assert auc is not None
    accuracy = {
        "never": float(drafts.correct[:, 0].mean()),
        "always": float(drafts.correct[:, 1].mean()),
        "probe": float(np.where(retrieves, drafts.correct[:, 1], drafts.correct[:, 0]).mean()),
    }
    figures = {"accuracy": accuracy, "retrieval_rate": float(retrieves.mean())}
    return {"threshold": threshold, "validation": asdict(auc) | figures}


def folds(families: list[str], count: int) -> list[int]:
    """Each problem's fold, of `count` near-equal ones. A problem and its rewrites share a fold."""
    order = sorted(set(families), key=lambda family: (zlib.crc32(family.encode()), family))
    places = {family: place % count for place, family in enumerate(order)}
    return [places[family] for family in families]


def best_threshold(gains: np.ndarray, correct: np.ndarray, cost: float) -> float:
    """The predicted gain above which to retrieve, for most correct answers less `cost` a time."""
    order = np.argsort(-gains)
    worth = np.cumsum([0, *(correct[order, 1].astype(float) - correct[order, 0] - cost)])
    ranked = gains[order]
    worth[1:-1][ranked[:-1] == ranked[1:]] = -np.inf  # No threshold splits a tie.
    best = int(worth.round(9).argmax())
    if best in (0, len(gains)):
        return -1.0 if best else 1.0
    return float(ranked[best - 1] + ranked[best]) / 2


def _trained(states: torch.Tensor, correct: torch.Tensor, spec: ProberTrainSpec) -> Network:
    """Learn whether each draft is correct; with foresight, also whether retrieving would be."""
    outputs = 2 if spec.foresight else 1
    ahead = torch.stack([correct[:, 1], torch.full_like(correct[:, 1], torch.nan)], dim=1)
    targets = torch.stack([correct, ahead], dim=2).flatten(0, 1)[:, :outputs]
    states = states.flatten(0, 1)
    torch.manual_seed(spec.seed)
    network = Network(states, spec.hidden_size, outputs).to(states.device)
    optimizer = torch.optim.AdamW(network.parameters(), spec.learning_rate)
    batches = [
        b
        for _ in range(spec.epochs)
        for b in torch.split(torch.randperm(len(states)), spec.batch_size)
    ]
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(batches))
    for batch in batches:
        optimizer.zero_grad()
        logits, known = network(states[batch]), ~targets[batch].isnan()
        loss = functional.binary_cross_entropy_with_logits(logits[known], targets[batch][known])
        torch.autograd.backward(loss)
        optimizer.step()
        schedule.step()
    return network.eval()
