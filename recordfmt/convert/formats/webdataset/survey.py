"""The first pass over WebDataset tars, which finds their samples and fields and the rule by which they are named."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from recordfmt import limits
from recordfmt.convert.common.binary_files import reading
from recordfmt.convert.common.notes import Tally
from recordfmt.convert.formats.webdataset.samples import Member, Naming, Outline, outline_samples, sample_members
from recordfmt.convert.formats.webdataset.values import last_suffix, type_of, widen
from recordfmt.convert.source import BadInput
from recordfmt.schema import Field

_WATCHED_KEYS = 1000


@dataclass
class Shard:
    """How to read one tar.

    Attributes:
        samples: The number of samples that have files in it.
        is_scattered: Whether the files of some sample lie apart.
        starts_in_a_sample: Whether its first sample is the rest of an earlier tar's last one.
        continues_in: The later tars whose first sample is the rest of its last one.
    """

    samples: int = 0
    is_scattered: bool = False
    starts_in_a_sample: bool = False
    continues_in: list[Path] = field(default_factory=list)


class Survey:
    """What some tars hold, if their members are grouped into samples by one naming rule.

    Args:
        splits: The tars of each split, in order. A sample can straddle two tars only within a split.
        naming: The rule.

    Attributes:
        shards: How to read each tar.
        total: The number of samples.
        samples_with: For each extension, the number of samples that have it.
        first_keys: For each extension, the key of the first sample that has it.
        array_fields: The field for each extension of NumPy files.
        files: The number of files in all samples.
        mixed_samples: The number of samples with both a plain and a dotted extension, such as jpg and seg.png.
        folders: The first two folders that hold samples, which tell whether there are several.
        left_out: The members that belong to no sample.
        parted: Those of the first keys that come again later with other extensions, and were not joined.
    """

    def __init__(self, splits: Sequence[Sequence[Path]], naming: Naming) -> None:
        self.naming = naming
        self.shards: dict[Path, Shard] = {}
        self.total = self.files = self.mixed_samples = 0
        self.samples_with: Counter[str] = Counter()
        self.first_keys: dict[str, str] = {}
        self.array_fields: dict[str, Field] = {}
        self.folders: set[str] = set()
        self.left_out = Tally("left out members that are links, hidden or without an extension")
        self.parted: list[str] = []
        for tars in splits:
            watched: dict[str, list[str]] = {}
            for sample in self._whole_samples(tars):
                self._count(sample)
                if len(self.samples_with) > limits.FIELDS:
                    return
                if sample.key in watched:
                    if set(watched.pop(sample.key)).isdisjoint(sample.extensions):
                        self.parted.append(sample.key)
                elif len(watched) < _WATCHED_KEYS and len(self.parted) < _WATCHED_KEYS:
                    watched[sample.key] = sample.extensions

    def _whole_samples(self, tars: Sequence[Path]) -> Iterator[Outline]:
        """Yield one split's samples, with those that straddle tars joined, and fill in `shards`."""
        last: tuple[Shard, Outline] | None = None
        for tar in tars:
            shard = self.shards[tar] = Shard()
            for sample in outline_samples(self._members(tar)):
                shard.samples += 1
                shard.is_scattered |= sample.is_scattered
                if last and shard.samples == 1 and _is_rest_of(sample, last[1]):
                    shard.starts_in_a_sample = True
                    last[0].continues_in.append(tar)
                    last[1].extensions.extend(sample.extensions)
                    continue
                if last:
                    yield last[1]
                last = shard, sample
        if last:
            yield last[1]

    def _members(self, tar: Path) -> Iterator[Member]:
        """Yield a tar's members, and widen the fields of the arrays among them."""
        for member in sample_members(tar, self.naming, self.left_out):
            name = member.extension
            if last_suffix(name) == "npy" and len(self.array_fields) <= limits.FIELDS:
                with reading(tar), suppress(ValueError):  # it is raised again when the sample is loaded
                    self.array_fields[name] = widen(self.array_fields.get(name), name, member.content)
            yield member

    def _count(self, sample: Outline) -> None:
        self.total += 1
        self.files += len(sample.extensions)
        if len(self.folders) < 2:
            self.folders.add(sample.key.rpartition("/")[0])
        if len({"." in extension for extension in sample.extensions}) > 1:
            self.mixed_samples += 1
        for extension in dict.fromkeys(sample.extensions):
            self.samples_with[extension] += 1
            self.first_keys.setdefault(extension, sample.key)

    def infixes(self) -> dict[str, int]:
        """Return the number of samples for each infix ("seg" in a.seg.png), unless the infixes plainly name fields.

        They plainly do if they usually stand beside a file with none, as in a sample of a.jpg and a.seg.png.
        """
        counts: dict[str, int] = {}
        for extension, samples in self.samples_with.items():
            if infix := extension.rpartition(".")[0]:
                counts[infix] = max(samples, counts.get(infix, 0))
        dotted_samples = min(self.total, sum(counts.values()))
        return counts if 2 * self.mixed_samples < dotted_samples else {}


def survey_tars(splits: Sequence[Sequence[Path]], required_fields: Collection[str]) -> Survey:
    """Survey tars by WebDataset's naming rule, and again by another if they were plainly not named for that one.

    Args:
        splits: The tars of each split, in order.
        required_fields: The fields that `--schema` or an append names. A dotted extension among them is meant as one.
    """
    survey = Survey(splits, Naming())
    if _has_dots_in_keys(survey) and not any("." in name and name in survey.samples_with for name in required_fields):
        survey = Survey(splits, Naming(at_last_dot=True))
    if len(survey.samples_with) > limits.FIELDS:
        raise BadInput(
            f"{splits[0][0]}: the files have more than {limits.FIELDS:,} different extensions, and each would be a "
            "field; a sample's key ends at the first dot of a file's name"
        )
    if (depth := _kind_folder(survey)) is not None:
        joined = Survey(splits, survey.naming._replace(kind_folder=depth))
        if 4 * joined.total <= 3 * survey.total:  # at least half of the files have found a partner
            return joined
    return survey


def _is_rest_of(sample: Outline, earlier: Outline) -> bool:
    return sample.key == earlier.key and set(earlier.extensions).isdisjoint(sample.extensions)


def _has_dots_in_keys(survey: Survey) -> bool:
    """Return whether the infixes tell samples apart, as in img.0001.jpg, and not the files of a sample."""
    infixes = survey.infixes()
    if survey.total == 1:
        return len(infixes) > 2 and all(any(map(str.isdigit, infix)) for infix in infixes)
    if len(infixes) >= 10 * survey.total > 0:  # such as cat.0.jpg to cat.999.jpg, and as many dogs
        return True
    rare = sum(samples for samples in infixes.values() if samples <= max(1, survey.total // 10))
    return 2 * rare > sum(infixes.values())


def _kind_folder(survey: Survey) -> int | None:
    """Return the depth of the folders that seem to hold one kind of file each, such as images and labels, or None."""
    if survey.files > survey.total or len(survey.samples_with) < 2:
        return None
    extensions = [extension for extension, _ in survey.samples_with.most_common(2)]
    first, second = (survey.first_keys[extension].split("/")[:-1] for extension in extensions)
    depth = next((depth for depth, names in enumerate(zip(first, second, strict=False)) if len(set(names)) > 1), None)
    if depth is None or {type_of(extension) for extension in extensions} == {"image"}:
        return None  # cat/1.jpg and dog/1.png are two samples
    return depth
