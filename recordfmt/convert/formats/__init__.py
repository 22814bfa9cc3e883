"""The formats that `convert` reads. Each is a module or package here that defines a subclass of `Source`."""

# A line here registers a format, as "module:class". Where two would read the same file or folder, the first does.
REGISTERED = (
    "detection.coco:CocoSource",
    "detection.voc:VocSource",
    "detection.yolo:YoloSource",
    "mds:MdsSource",
    "listed_folder:ListedFolderSource",
    "image_folder.source:ImageFolderSource",
    "mindrecord.source:MindRecordSource",
    "parquet.source:ParquetSource",
    "arrow.ipc:ArrowIpcSource",
    "json_lines:JsonLinesSource",
    "csv.source:CsvSource",
    "arrays.source:ArraysSource",
    "hdf5:Hdf5Source",
    "webdataset:WebDatasetSource",
    "megatron:MegatronSource",
    "idx:IdxSource",
    "cifar:CifarSource",
    "tfrecord.source:TfRecordSource",
)
