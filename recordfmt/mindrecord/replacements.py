"""What a script should write in place of the names of `mindspore.mindrecord` that recordfmt lacks."""

import re

_CONVERT = "call recordfmt.convert.convert({}), which makes one dataset with the fields that docs/converting.md lists"
_ADVICE = {
    "MnistToMR|CsvToMR|TFRecordToMR": _CONVERT.format("source, destination"),
    "Cifar100?ToMR": _CONVERT.format("source, destination") + "; it takes CIFAR's binary form",
    "ImageNetToMR": _CONVERT.format("image_dir, destination, label_map=map_file"),
    "set_(enc_key|enc_mode|dec_mode|hash_mode)": (
        "remove the call: datasets are always checksummed and never encrypted, so keep secrets on an encrypted disk"
    ),
    r"(MRM\w+|Unknown|ParamMiss|PathNotExists|DbConnection)Error": "catch MindRecordException, the base of all errors",
}


def replacement_for(name: str) -> str | None:
    """Return what to write in place of one of MindSpore's names, or None if it is none of those."""
    return next((advice for pattern, advice in _ADVICE.items() if re.fullmatch(pattern, name)), None)
