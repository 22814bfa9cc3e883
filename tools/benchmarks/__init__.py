"""Speed, as ratios to peers in the same run. The method is in docs/performance.md."""

import os

# Before any peer is imported: no usage reports, version checks, progress bars or look-ups of cloud credentials.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    DO_NOT_TRACK="1",
    GLOG_v="3",
    HF_DATASETS_DISABLE_PROGRESS_BARS="1",
    HF_DATASETS_OFFLINE="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_OFFLINE="1",
    LANCE_LOG="error",
    LITDATA_DISABLE_VERSION_CHECK="1",
    NO_GCE_CHECK="true",
    TF_CPP_MIN_LOG_LEVEL="2",
)


class Failure(Exception):
    """The run cannot go on, as its figures would be wrong or incomplete."""
