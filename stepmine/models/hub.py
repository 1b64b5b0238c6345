"""What can be learnt of a model in a folder or on the Hugging Face Hub, short of its weights."""

import hashlib
import json
import os
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from stepmine.models.common import ModelInfo
from stepmine.schemas.errors import UsageError
from stepmine.schemas.model_specs import ModelSpec

_BLOCKS = 256
_PACKAGES = {"torch": ("torch", "transformers"), "vllm": ("vllm",)}


def require_extra(spec: ModelSpec) -> None:
    backend = spec.backend
    for package in _PACKAGES[backend]:
        if find_spec(package) is None:
            raise UsageError(
                f"The {backend} back end needs {package}, which is not installed. "
                f"Run `pip install 'stepmine[{backend}]'`, or set {spec.section}.backend to server."
            )


def shorten_spinning() -> None:
    """Have torch's idle CPU threads sleep soon. This counts only before torch is first imported.

    By default they spin for milliseconds after each operation. Beside sandboxes on the same cores,
    they then keep the thread that they wait for from running, and decoding slows many times over.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "2000")


def check_model(spec: ModelSpec) -> ModelInfo:
    """Check that the back end is installed and that the model has a configuration."""
    require_extra(spec)
    return ModelInfo(spec.model, read_config(spec)[1])


def fingerprint(model: str) -> str | None:
    """What tells a folder's weights from others, wherever it lies. None if it is no folder.

    It reads a few blocks from all over each file, since any training changes nearly every weight.
    """
    if not os.path.isdir(model):
        return None
    digest = hashlib.sha256()
    for path in sorted(p for p in Path(model).iterdir() if p.suffix in (".safetensors", ".bin")):
        with suppress(OSError), path.open("rb") as file:  # Loading will say what is wrong.
            for block in range(_BLOCKS):
                file.seek(path.stat().st_size * block // _BLOCKS)
                digest.update(file.read(4096))
    return digest.hexdigest()[:16]


def read_config(spec: ModelSpec) -> tuple[dict[str, Any], str | None]:
    """The model's configuration, and its commit if it is on the Hub."""
    folder = Path(spec.model)
    local = folder.is_dir()
    config = folder / "config.json" if local else _download_config(spec)
    try:
        settings = dict(json.loads(config.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise UsageError(
            f"Cannot read {config}: {summary(error)} "
            f"Set {spec.section}.model to a folder that `save_pretrained` wrote."
        ) from None
    # The Hub's cache keeps each file under the hash of its commit.
    return settings, None if local else config.parent.name


def optional_file(spec: ModelSpec, name: str) -> Path | None:
    """One of the model's files, downloaded if need be; None if it has no such file."""
    if Path(spec.model).is_dir():
        return path if (path := Path(spec.model, name)).is_file() else None
    import huggingface_hub as hf

    try:
        return Path(hf.hf_hub_download(spec.model, name, revision=spec.revision))
    except hf.errors.EntryNotFoundError:
        return None


def _download_config(spec: ModelSpec) -> Path:
    key = f"{spec.section}.model"
    if os.path.isabs(spec.model) or spec.model.startswith(".") or spec.model.count("/") > 1:
        raise UsageError(f"The model folder {spec.model} does not exist. Check {key}.")
    try:
        import huggingface_hub as hf

        if not hf.try_to_load_from_cache(spec.model, "config.json", revision=spec.revision):
            # With no network this fails at once, where a download retries for half a minute.
            hf.get_hf_file_metadata(
                hf.hf_hub_url(spec.model, "config.json", revision=spec.revision)
            )
        return Path(hf.hf_hub_download(spec.model, "config.json", revision=spec.revision))
    except Exception as error:  # The Hub's errors share no base class with its HTTP client's.
        at = f" at revision {spec.revision}" if spec.revision else ""
        raise UsageError(
            f"The model {spec.model}{at} is not a folder, and could not be had from the Hugging "
            f"Face Hub ({type(error).__name__}). Check {key} and the network; a gated "
            "model also needs HF_TOKEN."
        ) from None


def load_tokenizer(spec: ModelSpec) -> Any:
    shorten_spinning()  # transformers imports torch.
    from transformers import AutoTokenizer

    try:
        return AutoTokenizer.from_pretrained(
            spec.model, revision=spec.revision, trust_remote_code=False
        )
    except Exception as error:
        raise UsageError(f"Cannot load the tokenizer of {spec.model}: {summary(error)}") from error


def load_weights(spec: ModelSpec, dtype: str, *, classifier: bool = False) -> tuple[Any, bool]:
    """A language model, or a classifier with one output; and whether its files lack that head."""
    from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification
    from transformers.utils import logging

    kind = AutoModelForSequenceClassification if classifier else AutoModelForCausalLM
    logging.disable_progress_bar()
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # What is missing is judged below.
    try:
        model, report = kind.from_pretrained(
            spec.model,
            revision=spec.revision,
            dtype=dtype,
            trust_remote_code=False,
            use_kernels=False,  # Or a GPU run fetches code from the Hub, and fails with no network.
            output_loading_info=True,
            **({"num_labels": 1} if classifier else {}),
        )
    except Exception as error:  # Each file format has errors of its own.
        raise UsageError(
            f"Cannot load {spec.model} as a {spec.section} model: {summary(error)} "
            f"Check {spec.section}.model."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
    if missing := set(report["missing_keys"]) - {"score.weight"}:  # They would be left random.
        raise UsageError(f"{spec.model} lacks weights, such as {min(missing)}. Name another model.")
    return model, bool(report["missing_keys"])


def summary(error: BaseException) -> str:
    """A library's error as one short sentence."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return lines[0][:300].rstrip(". ") + "."
