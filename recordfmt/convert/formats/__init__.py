"""The formats that `convert` reads. Each is a module or package here that defines a subclass of `Source`."""

# A line here registers a format, as "module:class". The first one that recognises a path reads it.
REGISTERED = (
    "listed_folder:ListedFolderSource",
    "mindrecord.source:MindRecordSource",
    "parquet.source:ParquetSource",
    "json_lines:JsonLinesSource",
    "csv.source:CsvSource",
    "arrays.source:ArraysSource",
    "webdataset:WebDatasetSource",
    "idx:IdxSource",
    "cifar:CifarSource",
    "tfrecord.source:TfRecordSource",
    "image_folder.source:ImageFolderSource",  # last, since nearly any folder holds an image somewhere
)
