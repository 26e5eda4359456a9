"""Pretrained networks that turn texts and pictures into vectors."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastdc.data.raw import Kind
from fastdc.features.hub import quiet_transformers
from fastdc.runtime.device import Demand, first_line, has_fast_bfloat16, pick_device
from fastdc.runtime.progress import Progress

_TOKENS_A_BATCH = {"cpu": 1024, "cuda": 32_768}  # on a CPU, few enough to stay in its cache
_TOKENS_A_PICTURE = 256
_LETTERS_A_TOKEN = 32  # generous, so that cutting a long text first changes nothing
_TEXTS_SORTED_AT_ONCE = 16_384
_LONGEST_ASPECT = 8  # a thinner strip would be enlarged to a huge picture
_WORKING_BYTES = 2e9
_LOCAL_AND_SAFE = {"local_files_only": True, "trust_remote_code": False}
_WEIGHTS = {"use_safetensors": True, "dtype": torch.float32}

Batches = Iterator[tuple[Sequence[int], Any]]  # the positions of some items, and the network's input for them


class Network:
    """`probe` is its vector for a fixed input, which changes if its weights or its settings do."""

    model: Any
    probe: np.ndarray
    unit: str

    def embed(self, items: Sequence[Any], choice: str | torch.device, progress: Progress) -> np.ndarray:
        """A vector of length 1 for each item, and zeros for one that cannot be read."""
        n_weights = sum(weights.numel() for weights in self.model.parameters())
        demand = Demand(n_weights * self._rough_tokens(items), 6 * n_weights + _WORKING_BYTES)
        device = pick_device(choice, None, demand)
        vectors = np.zeros((len(items), len(self.probe)), np.float32)
        with (
            torch.no_grad(),
            torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device)),
            progress.bar("encoding", len(items), unit=self.unit) as bar,
        ):
            try:
                self.model.to(device)
                for positions, batch in self._batches(items, _TOKENS_A_BATCH[device.type]):
                    found = self._vectors(batch, device).float()
                    vectors[positions] = torch.nn.functional.normalize(found).numpy(force=True)
                    bar.update(len(positions))
            finally:
                self.model.cpu()  # the fit needs the device's memory
        return vectors

    def _rough_tokens(self, items: Sequence[Any]) -> int:
        raise NotImplementedError

    def _batches(self, items: Sequence[Any], n_tokens: int) -> Batches:
        raise NotImplementedError

    def _vectors(self, batch: Any, device: torch.device) -> Tensor:
        raise NotImplementedError


class TextNetwork(Network):
    unit = "text"

    def __init__(self, folder: Path) -> None:
        from sentence_transformers import SentenceTransformer

        self.model = SentenceTransformer(
            str(folder), device="cpu", model_kwargs=dict(_WEIGHTS), **_LOCAL_AND_SAFE
        )
        self._longest = int(min(self.model.max_seq_length or np.inf, 1 << 15))
        text = "Does the quick brown fox jump over 12 lazy dogs? Ça dépend. 也许。"
        self.probe = self._vectors([text], torch.device("cpu"))[0].numpy()

    def _rough_tokens(self, items: Sequence[str]) -> int:
        return sum(map(len, items)) // 4

    def _batches(self, items: Sequence[str], n_tokens: int) -> Batches:
        """By the number of tokens, so that next to nothing is padding."""
        for first in range(0, len(items), _TEXTS_SORTED_AT_ONCE):
            texts = [
                text[: _LETTERS_A_TOKEN * self._longest].encode(errors="replace").decode()  # half an emoji
                for text in items[first : first + _TEXTS_SORTED_AT_ONCE]
            ]
            lengths = self._lengths(texts)
            order = np.argsort(-lengths, kind="stable")
            while len(order):
                batch, order = np.split(order, [max(n_tokens // max(lengths[order[0]], 1), 1)])
                yield first + batch, [texts[at] for at in batch]

    def _lengths(self, texts: list[str]) -> np.ndarray:
        if not callable(self.model.tokenizer):  # a table of word vectors, which pads nothing
            return np.ones(len(texts), int)
        options = {"return_attention_mask": False, "return_token_type_ids": False}
        tokens = self.model.tokenizer(texts, truncation=True, max_length=self._longest, **options)
        return np.array([*map(len, tokens["input_ids"])])

    def _vectors(self, batch: list[str], device: torch.device) -> Tensor:
        return self.model.encode(
            batch, batch_size=len(batch), convert_to_tensor=True, show_progress_bar=False
        )


class PictureNetwork(Network):
    unit = "picture"

    def __init__(self, folder: Path) -> None:
        from PIL import Image
        from transformers import AutoImageProcessor, AutoModel
        from transformers.image_utils import SizeDict

        self._processor = AutoImageProcessor.from_pretrained(folder, backend="pil", **_LOCAL_AND_SAFE)
        self.model, report = AutoModel.from_pretrained(
            folder, output_loading_info=True, **_WEIGHTS, **_LOCAL_AND_SAFE
        )
        if absent := [key for key in report["missing_keys"] if "pooler" not in key and "mask" not in key]:
            raise ValueError(f"it has no weights for {min(absent)}")
        # A classifier's file has no weights for the pooler, which would then be random.
        self._has_pooler = not any("pooler" in key for key in report["missing_keys"])
        if self._processor.do_center_crop:  # without the usual zoom, which cuts off the picture's border
            self._processor.size = SizeDict(shortest_edge=max(dict(self._processor.crop_size).values()))
        size = dict(self._processor.size)
        self._side = max(size.get(key) or 0 for key in ("shortest_edge", "height", "width")) or 512
        bands = [
            Image.linear_gradient("L"),
            Image.radial_gradient("L"),
            Image.linear_gradient("L").rotate(90),
        ]
        self.probe = self._vectors(self._pixels(Image.merge("RGB", bands)), torch.device("cpu"))[0].numpy()

    def _rough_tokens(self, items: Sequence[Path]) -> int:
        return len(items) * _TOKENS_A_PICTURE

    def _batches(self, items: Sequence[Path], n_tokens: int) -> Batches:
        size, n_threads = n_tokens // _TOKENS_A_PICTURE, torch.get_num_threads()
        step = size * n_threads
        with ThreadPoolExecutor(n_threads) as pool:
            for first in range(0, len(items), step):
                read = enumerate(pool.map(self._read, items[first : first + step]), first)
                readable = [(at, pixels) for at, pixels in read if pixels is not None]
                for start in range(0, len(readable), size):
                    positions, pixels = zip(*readable[start : start + size], strict=True)
                    yield list(positions), np.concatenate(pixels)

    def _read(self, path: Path) -> np.ndarray | None:
        from fastdc.features.images import open_picture

        try:
            picture = open_picture(path, self._side)
        except OSError:
            return None
        width, height = (min(side, _LONGEST_ASPECT * min(picture.size)) for side in picture.size)
        left, top = (picture.width - width) // 2, (picture.height - height) // 2
        return self._pixels(picture.crop((left, top, left + width, top + height)))

    def _pixels(self, picture: Any) -> np.ndarray:
        return self._processor(picture, return_tensors="np")["pixel_values"]

    def _vectors(self, batch: np.ndarray, device: torch.device) -> Tensor:
        forward = getattr(self.model, "get_image_features", self.model)  # CLIP and its like also read text
        output = forward(pixel_values=torch.from_numpy(batch).to(device))
        pooled = output.get("pooler_output") if self._has_pooler else None
        return output.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1)


def load_network(kind: Kind, folder: Path) -> Network:
    """Loaded once in a process, unless its files change."""
    return _loaded(kind, folder, max(file.stat().st_mtime_ns for file in folder.rglob("*")))


@lru_cache(maxsize=2)
def _loaded(kind: Kind, folder: Path, last_change: int) -> Network:
    with quiet_transformers(), torch.no_grad(), torch.random.fork_rng([]):
        try:
            return TextNetwork(folder) if kind == "text" else PictureNetwork(folder)
        except Exception as error:  # the libraries raise many kinds
            raise ValueError(f"cannot load {folder} as an encoder of {kind}s: {first_line(error)}") from error
