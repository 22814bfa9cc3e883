"""Forecast 30 steps of a long series from the 1,200 before them: python windows_keras.py FOLDER"""

import sys

import keras
import numpy as np
import tensorflow as tf

import recordfmt as rf

PAST, FUTURE = 1200, 30


def write_series(path, steps=20_000):
    with rf.Writer(path, {"step": "int64", "load": "float32"}) as writer:
        step = np.arange(steps)
        writer.write_batch({"step": step, "load": np.sin(step / 15) + np.sin(step / 110) / 2})


def cut(window):
    return {"start": window["step"][0], "past": window["load"][:PAST], "future": window["load"][PAST:]}


def windows(path):
    """No window is stored, and which comes next follows from the seed and the epoch: threads share no counter."""
    schema = {"start": "int64", "past": f"float32[{PAST}]", "future": f"float32[{FUTURE}]"}
    pairs = rf.open(path).windows(PAST + FUTURE, stride=FUTURE).map(cut, schema)
    return rf.tensorflow.dataset(pairs, 32, shuffle=True, workers=2).prefetch(tf.data.AUTOTUNE)


def train(batches):
    model = keras.Sequential([keras.Input([PAST]), keras.layers.Dense(FUTURE, kernel_initializer="zeros")])
    model.compile(keras.optimizers.Adam(1e-4), "mse")
    pairs = batches.map(lambda batch: (batch["past"], batch["future"]))
    return model.fit(pairs, epochs=3, shuffle=False, verbose=2).history["loss"]


if __name__ == "__main__":
    write_series(sys.argv[1])
    train(windows(sys.argv[1]))
