"""Trains a small speech recogniser with CTC, on recordings of any format, rate and length.

    recordfmt convert recordings speech --check
    python speech.py speech

`recordings` is a folder of audio files with a `metadata.csv`, whose columns are `file_name` and `text`.
It needs the extras `audio` and `torch`.
"""

import argparse
import string

import torch
from torch import nn

import recordfmt as rf
from recordfmt.samplers import Buckets
from recordfmt.torch import DataLoader

RATE, WINDOW, HOP, WIDTH = 16000, 400, 160, 96
ALPHABET = "_ '" + string.ascii_lowercase  # the first is CTC's blank


def encode(row: dict) -> dict:
    return {"text": [ALPHABET.index(letter) for letter in row["text"].lower() if letter in ALPHABET[1:]]}


class Recogniser(nn.Module):
    """Gives the log-probability of each letter in every 20 ms of a batch of waveforms."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("window", torch.hann_window(WINDOW))
        self.layers = nn.Sequential(
            nn.Conv1d(WINDOW // 2 + 1, WIDTH, 5, stride=2, padding=2),
            nn.GELU(),
            nn.Conv1d(WIDTH, WIDTH, 9, padding=4),
            nn.GELU(),
            nn.Conv1d(WIDTH, len(ALPHABET), 1),
        )

    def forward(self, waveforms: torch.Tensor, lengths: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return [steps, rows, letters], and how many of each row's steps are not padding."""
        spectra = torch.stft(waveforms, WINDOW, HOP, window=self.window, return_complex=True)
        features = torch.log1p(100 * spectra.abs()) - 1
        return self.layers(features).permute(2, 0, 1).log_softmax(dim=2), lengths // (2 * HOP) + 1


def train(path: str, epochs: int, batch_seconds: int) -> list[float]:
    """Train a model, and return each epoch's mean loss."""
    speech = rf.open(path, columns=["audio", "text"], audio={"rate": RATE, "mono": True})
    # The model gives 50 steps a second, and CTC needs a step for each letter.
    speech = speech.where("seconds(audio) >= 0.1 AND seconds(audio) < 30 AND len(text) <= 50 * seconds(audio)")
    speech = speech.map(encode, update={"text": "int64[-1]"})
    with_lengths = {"lengths": True, "mask": False}
    loader = DataLoader(
        speech,
        sampler=Buckets("audio", max_tokens=batch_seconds),  # similar lengths, so that little is padding
        pad={"audio": with_lengths, "text": with_lengths},
    )

    torch.manual_seed(0)
    model = Recogniser()
    optimiser = torch.optim.AdamW(model.parameters(), 2e-3)
    means = []
    for epoch in range(epochs):
        losses = []
        for batch in loader:
            log_probabilities, steps = model(batch["audio"], batch["audio_lengths"])
            # A doubled letter needs one more step, so a clip may still be too short. Its loss then counts as 0.
            loss = nn.functional.ctc_loss(
                log_probabilities, batch["text"], steps, batch["text_lengths"], zero_infinity=True
            )
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            losses.append(loss.item())
        means.append(sum(losses) / len(losses))
        print(f"epoch {epoch}: loss {means[-1]:.3f}")
    return means


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", help="the converted dataset")
    parser.add_argument("--epochs", type=int, default=40)
    parser.add_argument("--batch-seconds", type=int, default=30, help="the most audio in a batch, with its padding")
    train(**vars(parser.parse_args()))
