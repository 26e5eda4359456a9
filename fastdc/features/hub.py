"""A pretrained model's folder, on this machine or fetched from the Hugging Face Hub."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path

from fastdc.runtime.device import first_line

# Settings, tokenizers and weights. Code and pickles are never fetched.
_WANTED = ["*.json", "*.txt", "*.model", "*.jinja", "*model.safetensors", "model-*.safetensors"]
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json")
_UNWANTED = ["onnx/*", "openvino/*"]


def model_folder(name: str, revision: str | None) -> tuple[Path, str | None]:
    """The folder, and its commit if it comes from the Hub."""
    folder, revision = (Path(name), None) if Path(name).is_absolute() else _fetched(name, revision)
    if not folder.is_dir():
        raise FileNotFoundError(f"the encoder's folder {folder} does not exist")
    # sentence-transformers unpickles a module's weights if they come in no other form.
    holders = {file.parent for file in folder.rglob("pytorch_model.bin")}
    holders |= set() if any(folder.rglob("*.safetensors")) else {folder}
    for holder in [holder for holder in holders if not any((holder / file).exists() for file in _WEIGHTS)]:
        raise ValueError(
            f"the encoder {name} has no model.safetensors in {holder}; fastdc loads no other weights, "
            "because pickled ones can run code"
        )
    return folder, revision


@cache
def _fetched(name: str, revision: str | None) -> tuple[Path, str]:
    import huggingface_hub as hub

    download = partial(
        hub.snapshot_download, name, revision=revision, allow_patterns=_WANTED, ignore_patterns=_UNWANTED
    )
    size = 0
    try:
        with suppress(hub.errors.DryRunError), hub.utils.disable_progress_bars():  # offline, the cache serves
            size = sum(file.file_size for file in download(dry_run=True) if file.will_download)
        if size:
            print(
                f"Downloading the encoder {name} ({size / 1e6:,.0f} MB) from the Hugging Face Hub "
                f"to {hub.constants.HF_HUB_CACHE}.",
                file=sys.stderr,
                flush=True,
            )
        with ExitStack() as stack:
            if not (size and sys.stderr.isatty()):
                stack.enter_context(hub.utils.disable_progress_bars())
            folder = Path(download(local_files_only=not size))
    except (OSError, ValueError) as error:
        raise ValueError(
            f"the encoder {name!r} is no folder, and the Hugging Face Hub did not give it: it may be "
            f'misspelt or private, or the Hub out of reach. For texts, "tfidf" needs no download. '
            f"({first_line(error)})"
        ) from error
    return folder, folder.name


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Import transformers, and keep its bars and reports off the terminal."""
    # Python started in a clone of fastdc would take our folder `kernels` for the package of that name.
    clone, paths = Path(__file__).parents[2].resolve(), sys.path[:]
    if (clone / "kernels" / "manifold.py").exists():
        sys.path[:] = [path for path in paths if Path(path).resolve() != clone]
    try:
        import_module("transformers.modeling_utils")
    finally:
        sys.path[:] = paths
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    hook = logging.set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)
