"""docs/examples/speech.py on real speech, from a folder of files in several formats to a loss that falls."""

import csv
import re
import runpy
from pathlib import Path

import numpy as np
import soundfile
import soxr
from click.testing import CliRunner
from support.media import SPEECH

import recordfmt as rf
from recordfmt.cli import main

EXAMPLE = Path(__file__).parents[2] / "docs/examples/speech.py"


def recordings_in(folder):
    """Write LibriVox's five sentences to a folder, and then all of them twice over, which is too long to train on."""
    transcripts = re.findall(r"<s> (.*) </s> \((.*)\)", (SPEECH / "librivox/transcription").read_text())
    waveforms = [soundfile.read(SPEECH / f"librivox/{name}.wav", dtype="float32")[0] for _, name in transcripts]
    texts = [text for text, _ in transcripts]
    forms = {"0.wav": 16000, "1.flac": 44100, "2.mp3": 22050, "3.ogg": 16000, "4.wav": 8000, "5.flac": 16000}
    folder.mkdir()
    for (name, rate), waveform in zip(forms.items(), [*waveforms, np.concatenate(waveforms * 2)], strict=True):
        channels = 2 if rate == 44100 else 1
        soundfile.write(folder / name, np.stack([soxr.resample(waveform, 16000, rate)] * channels, axis=1), rate)
    with (folder / "metadata.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("file_name", "text"), *zip(forms, [*texts, " ".join(texts * 2)], strict=True)])
    return dict(zip(texts, waveforms, strict=True))


def test_from_a_folder_to_a_trained_model(tmp_path):
    originals, path = recordings_in(tmp_path / "recordings"), str(tmp_path / "speech")
    result = CliRunner().invoke(main, ["convert", str(tmp_path / "recordings"), path, "--check"])
    assert result.exit_code == 0, result.output

    short = rf.open(path, audio={"rate": 16000, "mono": True}).where("seconds(audio) < 30")
    assert [row["text"] for row in short] == list(originals)
    for row in short:
        assert np.corrcoef(row["audio"], originals[row["text"]])[0, 1] > 0.9  # so no format has shifted it

    losses = runpy.run_path(str(EXAMPLE))["train"](path, epochs=60, batch_seconds=15)
    assert losses[0] > 3 and losses[-1] < 1  # knowing only how common each letter is gives about 2.8


def test_clips_that_are_too_short_for_their_text_leave_the_loss_finite(path):
    noise = np.random.default_rng(0).uniform(-0.1, 0.1, 16000).astype(np.float32)
    texts = {0: "nothing", 100: "a", 3200: "a" * 9, 4000: "far too much for this", 16000: "fine"}
    rows = [{"audio": (noise[:samples], 16000), "text": text} for samples, text in texts.items()]
    rf.write(path, rows, {"audio": "audio", "text": "string"})
    losses = runpy.run_path(str(EXAMPLE))["train"](str(path), epochs=3, batch_seconds=1)
    assert np.isfinite(losses).all() and min(losses) > 0
