"""Encoding TFRecord files of `tf.train.Example` messages, with no TensorFlow."""

import struct

import google_crc32c
import numpy as np


def varint(value):
    value %= 2**64
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def sized(number, data):
    return varint(number << 3 | 2) + varint(len(data)) + data


def ints(*values):
    return sized(3, sized(1, b"".join(map(varint, values))))


def floats(*values):
    return sized(2, sized(1, np.array(values, "<f4").tobytes()))


def blobs(*values):
    return sized(1, b"".join(sized(1, value) for value in values))


def example(**features):
    return sized(1, b"".join(sized(1, sized(1, name.encode()) + sized(2, one)) for name, one in features.items()))


def checked(data):
    crc = google_crc32c.value(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def framed(*records):
    return b"".join(checked(struct.pack("<Q", len(record))) + checked(record) for record in records)
