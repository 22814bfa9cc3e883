"""WebDataset tars.

Members whose names agree up to the first dot make one sample. That shared part is the sample's key, and the rest of
each name, its extension, is a field: 001.jpg and 001.seg.png give the fields "jpg" and "seg.png".
"""

from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from recordfmt.convert.common.notes import short_list
from recordfmt.convert.common.recordings import recording_advice
from recordfmt.convert.common.suffixes import medium_of
from recordfmt.convert.common.tar_files import TAR_SUFFIXES
from recordfmt.convert.formats.cifar import CifarSource
from recordfmt.convert.formats.webdataset.samples import Sample, read_adjacent_samples, read_scattered_samples
from recordfmt.convert.formats.webdataset.survey import Survey, survey_tars
from recordfmt.convert.formats.webdataset.values import decode, type_of
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.layout.file_sets import is_read_by
from recordfmt.convert.source import BadInput, Item, Part, Record, Source, SourceOptions
from recordfmt.schema import Schema


class WebDatasetSource(Source):
    """WebDataset tars. They are read twice, as any sample may add a field or widen an array's shape."""

    name = "webdataset"
    description = "tar"

    def __init__(self, layout: Layout, options: SourceOptions) -> None:
        self.parts = layout.parts
        tars_by_split: dict[object, list[Path]] = {}
        for part in self.parts:
            tars_by_split.setdefault((part.split, part.partitions), []).append(part.path)
        survey = survey_tars(list(tars_by_split.values()), options.types)
        if not survey.total:
            raise BadInput(f"{self.parts[0].path}: no WebDataset samples are there")

        self._naming, self._shards, self.total = survey.naming, survey.shards, survey.total
        self._key_field = "__key__" if "key" in survey.samples_with else "key"
        schema = {self._key_field: "string"}
        for extension, count in sorted(survey.samples_with.items()):
            spelling = str(survey.array_fields.get(extension) or type_of(extension))
            schema[extension] = f"{spelling}?" if count < survey.total else spelling
        self.schema = options.override(schema)
        self._fields = Schema.parse(self.schema)
        self.index = [self._key_field]
        media = {
            extension: medium_of(Path(f"file.{extension}")) for extension in schema if extension not in options.drop
        }
        self.notes = [*_notes(survey), *recording_advice(schema, media, options.types)]
        self.warnings = _warnings(survey)

    @staticmethod
    def reads(file: Path) -> bool:
        return file.name.lower().endswith(TAR_SUFFIXES) and not is_read_by(CifarSource.reads, file)

    def read(self, part: Part) -> Iterator[Item]:
        shard = self._shards[part.path]
        for number, sample in enumerate(self._samples(part.path), 1):
            if number == 1 and shard.starts_in_a_sample:
                continue
            for later_tar in shard.continues_in if number == shard.samples else ():
                with closing(self._samples(later_tar)) as samples:
                    sample.files.extend(next(samples).files)
            yield Item(f"{part.path}, sample {sample.key}", partial(_load, self._fields, self._key_field, sample))

    def _samples(self, tar: Path) -> Generator[Sample, None, None]:
        read_samples = read_scattered_samples if self._shards[tar].is_scattered else read_adjacent_samples
        yield from read_samples(tar, self._naming)


def _load(fields: Schema, key_field: str, sample: Sample) -> Record:
    """Return a sample's record, with None for each extension that it lacks."""
    record: dict[str, object] = {key_field: sample.key}
    for extension, data in sample.files:
        if extension in record:
            raise BadInput(f"the sample has two files that end in .{extension}")
        field = fields[extension]
        try:
            record[extension] = decode(data, field)
        except (ValueError, RecursionError) as error:
            raise BadInput(f"field {extension!r}: expected {field}: {error}") from error
    return {field.name: record.get(field.name) for field in fields}


def _notes(survey: Survey) -> list[str]:
    """Return sentences about each way in which the samples are not those that WebDataset's own reader would see."""
    notes = survey.left_out.notes()
    example = next(iter(survey.first_keys.values()))
    if survey.naming.at_last_dot:
        notes.append(f"the files' names have dots in them, so a key such as {example!r} ends at the last dot")
    if survey.naming.kind_folder is not None:
        notes.append(f"each kind of file has a folder of its own, which is no part of a key such as {example!r}")
    if scattered := [str(tar) for tar, shard in survey.shards.items() if shard.is_scattered]:
        notes.append(f"joined the files of samples that lie apart in {short_list(scattered)}")
    if continued := [str(tar) for tar, shard in survey.shards.items() if shard.continues_in]:
        notes.append(f"joined the last sample to its other files in the next tar, for {short_list(continued)}")
    return notes


def _warnings(survey: Survey) -> list[str]:
    """Return a sentence for each sign that the tars were not packed as samples."""
    warnings = []
    has_images = any(type_of(extension) == "image" for extension in survey.samples_with)
    if survey.files == survey.total and len(survey.folders) > 1 and has_images:
        warnings.append(
            "every sample is one file, with no label; if the folders are classes or kinds of file, unpack and convert "
            "those"
        )
    if survey.parted:
        warnings.append(
            f"keys such as {survey.parted[0]!r} come again with other files, in rows of their own; to join them, "
            "unpack the tars into one folder and pack that"
        )
    infixes = survey.infixes()
    if len(infixes) > survey.total and all(map(str.isdigit, infixes)):
        warnings.append(
            f"a key ends at a name's first dot, so numbers became fields: {short_list(list(survey.samples_with))}; "
            "if each number is a sample, rename the files without that dot"
        )
    return warnings
