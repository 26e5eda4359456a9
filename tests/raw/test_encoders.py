"""Pretrained encoders: tiny ones made here, and the defaults from the Hugging Face Hub."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from sklearn.datasets import load_sample_image

from fastdc.data.raw import Raw, as_raw
from fastdc.features import hub, pretrained
from fastdc.features.embedder import Embedder
from fastdc.runtime.progress import Progress
from fastdc.runtime.state_file import read_state, write_state

with hub.quiet_transformers():
    import transformers
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

QUIET = Progress(False)
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "card", "lost", "late", "refund", "the", "fox"]
TEXTS = [" ".join(np.random.default_rng(n).choice(WORDS[5:], 1 + n % 30)) for n in range(200)]
TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}


def fit(X, name):
    return Embedder.fit(as_raw(X), name, "cpu", QUIET)


@pytest.fixture(autouse=True)
def in_float32(monkeypatch):
    monkeypatch.setattr(pretrained, "has_fast_bfloat16", lambda device: False)


@pytest.fixture
def text_folder(tmp_path):
    """Its pooling, its length and its last layer are all unusual."""
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=len(WORDS), initializer_range=0.5, **TINY)
    transformers.BertModel(config).save_pretrained(tmp_path / "bert")
    transformers.BertTokenizer({word: at for at, word in enumerate(WORDS)}).save_pretrained(tmp_path / "bert")
    first = modules.Transformer(str(tmp_path / "bert"), max_seq_length=20)
    layers = [first, modules.Pooling(16, "max"), modules.Dense(16, 8)]
    SentenceTransformer(modules=layers).save(str(tmp_path / "encoder"), create_model_card=False)
    return tmp_path / "encoder"


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    for at, size in enumerate([(40, 30), (30, 90), (1, 3000), (8, 8), (64, 64), (33, 31)]):
        pixels = np.random.default_rng(at).integers(0, 256, (*size, 3), np.uint8)
        Image.fromarray(pixels).save(tmp_path / "photos" / f"{at}.png")
    return tmp_path / "photos"


def test_vectors_are_the_librarys_own(text_folder):
    texts = [*TEXTS, "late " * 100_000]
    expected = SentenceTransformer(str(text_folder)).encode(texts, normalize_embeddings=True)
    np.testing.assert_allclose(fit(texts, text_folder)[1].matrix, expected, atol=1e-4)


def test_each_distinct_text_is_embedded_once_among_its_like(text_folder, monkeypatch):
    network, batches = pretrained.load_network("text", text_folder), []
    vectors = network._vectors
    monkeypatch.setattr(network, "_vectors", lambda batch, to: batches.append(batch) or vectors(batch, to))
    with pytest.warns(UserWarning, match=r"2 text\(s\) are empty: row\(s\) 1, 2,"):
        _, found = fit([None, " \n", *TEXTS, *TEXTS, "half an emoji \ud83d"], text_folder)
    np.testing.assert_array_equal(found.matrix[:200], found.matrix[200:400])
    seen = [text for batch in batches for text in batch if text in TEXTS]
    assert len(batches) > 1 and sorted(seen) == sorted(set(TEXTS))
    assert np.all(np.diff([min(len(text.split()), 18) for text in seen]) <= 0)


def change_weights(folder):
    weights = load_file(folder / "2_Dense" / "model.safetensors")
    save_file({name: 0.8 * values for name, values in weights.items()}, folder / "2_Dense/model.safetensors")


def change_pooling(folder):
    file = folder / "1_Pooling" / "config.json"
    file.write_text(file.read_text().replace('"max"', '"mean"'))


@pytest.mark.parametrize("change", [change_weights, change_pooling])
def test_a_saved_embedder_notices_a_changed_encoder(text_folder, tmp_path, monkeypatch, change):
    monkeypatch.chdir(tmp_path)
    embedder, found = fit(TEXTS, "encoder")
    write_state(tmp_path / "model", embedder)
    monkeypatch.chdir(text_folder)
    loaded = read_state(tmp_path / "model")[1]
    np.testing.assert_array_equal(loaded.apply(as_raw(TEXTS), "cpu", QUIET).matrix, found.matrix)
    assert loaded.reads_as(embedder)
    change(text_folder)
    assert not loaded.reads_as(fit(TEXTS, text_folder)[0])
    with pytest.raises(ValueError, match="has changed since the fit"):
        loaded.apply(as_raw(TEXTS), "cpu", QUIET)
    shutil.rmtree(text_folder)
    with pytest.raises(FileNotFoundError, match="does not exist"):
        loaded.apply(as_raw(TEXTS), "cpu", QUIET)


@pytest.mark.parametrize("part", ["", "2_Dense"])
def test_pickled_weights_are_refused(text_folder, part):
    file = text_folder / part / "model.safetensors"
    torch.save(load_file(file), file.with_name("pytorch_model.bin"))
    file.rename(file.with_name("other.safetensors") if part else file.with_name("old"))
    with pytest.raises(ValueError, match="safetensors"):
        fit(TEXTS, text_folder)


def test_an_encoders_own_code_is_not_run(text_folder, tmp_path):
    (text_folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nclass Layer: ...")
    layers = json.loads((text_folder / "modules.json").read_text())
    (text_folder / "modules.json").write_text(json.dumps([*layers[:2], layers[2] | {"type": "own.Layer"}]))
    with pytest.raises(ValueError, match="cannot load"):
        fit(TEXTS, text_folder)
    assert not (tmp_path / "ran").exists()


def test_a_download_is_announced_first_and_its_commit_is_kept(text_folder, monkeypatch, capsys):
    calls = []

    def snapshot_download(name, revision, dry_run=False, **options):
        if name != "us/tiny":
            raise FileNotFoundError("404")
        if dry_run:
            return [SimpleNamespace(file_size=5e6, will_download=revision is None)]
        calls.append((revision, capsys.readouterr().err.partition(" from")[0]))
        return str(text_folder)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    capsys.readouterr()
    fit(TEXTS, "us/tiny")[0].apply(as_raw(TEXTS), "cpu", QUIET)
    assert calls == [(None, "Downloading the encoder us/tiny (5 MB)"), (text_folder.name, "")]
    with pytest.raises(ValueError, match=r"'us/tinny' is no folder.*tfidf"):
        fit(TEXTS, "us/tinny")


def picture_models():
    vision = TINY | {"image_size": 32, "patch_size": 8}
    square = transformers.ViTImageProcessorPil(size={"height": 32, "width": 32})
    cropped = transformers.CLIPImageProcessorPil(size={"shortest_edge": 36}, crop_size=32)
    clip = transformers.CLIPConfig(text_config=TINY | {"vocab_size": 9}, vision_config=vision)
    resnet = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1])
    return {
        "classifier": (transformers.ViTForImageClassification, transformers.ViTConfig(**vision), square),
        "clip": (transformers.CLIPModel, clip, cropped),
        "resnet": (transformers.ResNetModel, resnet, transformers.ConvNextImageProcessorPil()),
    }


@pytest.mark.parametrize("kind", ["classifier", "clip", "resnet"])
def test_pictures_of_any_shape_beside_an_unreadable_one(photos, tmp_path, kind):
    model, config, processor = picture_models()[kind]
    for part in (model(config), processor):
        part.save_pretrained(tmp_path / kind)
    embedder, clean = fit(photos, tmp_path / kind)
    assert len(np.unique(clean.matrix, axis=0)) == 6
    (photos / "2b.jpg").write_text("not a picture")
    shutil.copy(photos / "0.png", photos / "6.png")
    pretrained._loaded.cache_clear()  # weights that the file lacks would differ now
    with pytest.warns(UserWarning, match=r"1 picture\(s\) cannot be read: .*2b\.jpg"):
        found = embedder.apply(as_raw(photos), "cpu", QUIET)
    assert np.flatnonzero(~found.is_usable).tolist() == [3]
    np.testing.assert_allclose(found.matrix, clean.matrix[[*range(6), 0]], atol=1e-5)
    with pytest.raises(ValueError, match="nothing is left"):
        fit([Path("absent.jpg")], tmp_path / kind)


def test_an_encoder_of_the_other_kind_is_refused(photos, text_folder):
    with pytest.raises(ValueError, match="as an encoder of images"):
        fit(photos, text_folder)


def fit_default(X):
    try:
        return fit(X, None)
    except ValueError as error:
        if "Hub did not give it" in str(error):
            pytest.skip("the Hugging Face Hub is out of reach")
        raise


def test_the_default_for_text_knows_meanings_in_either_precision(monkeypatch):
    texts = ["my parcel never came", "I forgot my password", "the delivery is missing", "cannot log in"]
    embedder, found = fit_default(texts)
    assert (found.matrix @ found.matrix.T - np.eye(4)).argmax(axis=1).tolist() == [2, 3, 0, 1]
    with pytest.warns(UserWarning, match="only English"):
        fit(["посылка не пришла"], None)
    monkeypatch.setattr(pretrained, "has_fast_bfloat16", lambda device: True)
    lowered = embedder.apply(Raw("text", texts), "cpu", QUIET).matrix
    assert 0 < np.linalg.norm(lowered - found.matrix, axis=1).max() < 0.03


def test_the_default_for_pictures_knows_a_scene_in_a_mirror(tmp_path):
    scenes = [load_sample_image(name) for name in ("china.jpg", "flower.jpg")]
    for at, pixels in enumerate([*scenes, *(scene[:, ::-1] for scene in scenes)]):
        Image.fromarray(pixels).save(tmp_path / f"{at}.jpg")
    vectors = fit_default(tmp_path)[1].matrix
    assert (vectors @ vectors.T - np.eye(4)).argmax(axis=1).tolist() == [2, 3, 0, 1]
