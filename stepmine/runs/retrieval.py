"""What is settled before a run retrieves: its index, and that its prober fits its policy."""

import os

from stepmine.formats import Format
from stepmine.models.prober import ProbedLayers, read_prober
from stepmine.pipelines.tools import RetrievalSetup
from stepmine.plugins import Plugin
from stepmine.retrieval.index import build_index
from stepmine.runs.models import locate
from stepmine.schemas.errors import UsageError
from stepmine.schemas.job import Job, RetrievalSpec
from stepmine.schemas.model_specs import PolicySpec
from stepmine.store.manifests import find_manifest
from stepmine.store.models import OWN_NAME, model_folder
from stepmine.store.workspace import Workspace


def retrieval_keys(spec: RetrievalSpec) -> list[str]:
    """Those that the mode uses. The corpus goes by its hash, since its URI may hold a secret."""
    keys = ["mode", "rounds", "passage_words", "passages"] if spec.mode != "never" else []
    keys += ["limit", "prober", "threshold"] if spec.mode == "probe" else []
    return [f"retrieval.{key}" for key in keys]


def retrieval_setup(
    workspace: Workspace, job: Job, run: str, format: Plugin[Format], *, for_training: bool
) -> RetrievalSetup | None:
    """Builds the index, unless the workspace has it."""
    spec, layers = job.retrieval, None
    if spec.mode == "never":
        return None
    if for_training and max(spec.rounds, default=0) >= job.round:
        raise UsageError(f"Round {job.round} can retrieve only from earlier retrieval.rounds.")
    if spec.mode == "probe":
        folder, layers, threshold = fitting_prober(workspace, job, format)
        threshold = threshold if spec.threshold is None else spec.threshold
        spec = spec.model_copy(update={"prober": folder, "threshold": threshold})
    begun_with = (find_manifest(workspace, job.round, run) or {}).get("index")
    return RetrievalSetup(spec, build_index(workspace, spec, begun_with), for_training, layers)


def prober_folder(workspace: Workspace, name: str) -> str:
    is_own = OWN_NAME.fullmatch(name) and not os.path.isdir(name)
    return model_folder(workspace, name) if is_own else os.path.abspath(name)


def probed_layers(
    spec: PolicySpec, layers: tuple[int, ...], format: Plugin[Format], or_else: str = ""
) -> ProbedLayers:
    if spec.backend != "torch":
        raise UsageError(
            f"A prober reads the policy's hidden states, which the {spec.backend} back end does "
            f"not give. Set policy.backend to torch{or_else}."
        )
    return ProbedLayers.of(spec, layers, "code" if format.create().runs_code else "prose")


def fitting_prober(
    workspace: Workspace, job: Job, format: Plugin[Format]
) -> tuple[str, ProbedLayers, float]:
    """The folder, layers and threshold of the job's prober, if it was made for this policy."""
    without = ", or do without a prober: retrieval.mode always"
    given = probed_layers(locate(workspace, job.policy, job.round), (), format, without)
    name = str(job.retrieval.prober)
    trained, threshold = read_prober(folder := prober_folder(workspace, name))
    remedy = "Make another with `stepmine draft` and `stepmine train prober`."
    if trained.weights != given.weights:
        raise UsageError(
            f"{name} reads {trained.model} (weights {str(trained.weights)[:12]}), and the policy "
            f"is {given.model} ({str(given.weights)[:12]}). {remedy}"
        )
    if trained.style != given.style:
        raise UsageError(
            f"{name} reads drafts in {trained.style}, and this run writes {given.style}. {remedy}"
        )
    return folder, trained, threshold
