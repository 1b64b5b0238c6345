"""The objectives that give single steps or solutions a target: PRM, ORM and Q-regression.

Each trains the PPM's kind of model, a scalar head on a text's last token, so every back end serves
it, from the prefix cache.
"""

from dataclasses import asdict
from typing import Any

import torch
import transformers
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from stepmine.models.calibration import NATURAL_SCALE, Calibration
from stepmine.schemas.model_specs import Objective
from stepmine.training.metrics import require_finite, roc_auc


def losses(objective: str, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Cross-entropy for labels. For Q-values, the squared error of the score itself."""
    if objective == "q":
        return (torch.tanh(logits / NATURAL_SCALE) - targets).square()
    return functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")


class PointwiseTrainer(transformers.Trainer):  # type: ignore[misc]
    def __init__(self, objective: Objective, **arguments: Any) -> None:
        super().__init__(data_collator=self._collate, **arguments)
        self.model_accepts_loss_kwargs = False  # Each batch's loss is its own mean.
        self._objective = objective

    def compute_loss(self, model: Any, inputs: dict[str, Any], *_: Any, **__: Any) -> torch.Tensor:
        logits, targets = self._logits(model, inputs), inputs["targets"]
        labelled = ~targets.isnan()
        return losses(self._objective, logits[labelled], targets[labelled]).mean()

    @torch.no_grad()
    def validate(self) -> tuple[Calibration, dict[str, Any]]:
        """The model's calibration, and its metrics on the held-out examples."""
        if self.eval_dataset is None:
            return Calibration(NATURAL_SCALE, objective=self._objective), {}
        self.model.eval()
        found = []
        for batch in self.get_eval_dataloader():
            both = torch.stack([self._logits(self.model, batch), batch["targets"]], dim=-1)
            both = self.accelerator.pad_across_processes(both, dim=1, pad_index=torch.nan)
            found += [row[~row[:, 1].isnan()] for row in self.accelerator.gather_for_metrics(both)]
        logits, targets = torch.cat(found).cpu().unbind(dim=1)
        require_finite(logits)
        rows = zip(self.eval_dataset["problem_id"], found, strict=True)
        problems = [problem_id for problem_id, own in rows for _ in range(len(own))]
        auc = roc_auc(problems, logits.tolist(), (targets > 0).tolist())
        figures = {"loss": losses(self._objective, logits, targets).mean().item()}
        beats_chance = auc.beats_chance if auc else None
        calibration = Calibration(NATURAL_SCALE, 0.0, "", beats_chance, self._objective)
        return calibration, figures | (asdict(auc) if auc else {})

    def _logits(self, model: Any, batch: dict[str, Any]) -> torch.Tensor:
        """Logits at the labelled positions. The model returns only the last, so a hook gets all."""
        every: list[torch.Tensor] = []
        with self.model.score.register_forward_hook(lambda _, __, output: every.append(output)):
            model(batch["input_ids"], batch["attention_mask"], use_cache=False)
        return every[-1].squeeze(-1).float().gather(1, batch["positions"])

    def _collate(self, rows: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
        def padded(values: list[list[Any]], padding: float) -> torch.Tensor:
            return pad_sequence(list(map(torch.tensor, values)), True, padding)

        ids = [row["input_ids"] for row in rows]
        return {
            "input_ids": padded(ids, self.processing_class.pad_token_id),
            "attention_mask": padded([[1] * len(each) for each in ids], 0),
            "positions": padded([row["positions"] for row in rows], 0),
            "targets": padded([row["targets"] for row in rows], torch.nan),
        }
