"""The choice of which rank a loader reads for, such that ranks never read the same rows unnoticed."""

from collections.abc import Sequence
from dataclasses import dataclass

from recordfmt.arguments import choice, partition
from recordfmt.dataset.dataset import Dataset, plan_of
from recordfmt.errors import ArgumentError
from recordfmt.loader.jobs import DistributedJob, any_job, world_size_job
from recordfmt.loader.schedule import REMAINDERS, Sharing

_REMEDY = (
    "so pass num_shards and shard_id, or every rank would read the same rows; num_shards=1 says that this is meant, "
    "or that the dataset is sharded already"
)


@dataclass(frozen=True)
class SharingRequest:
    """A loader's arguments about ranks and batches. With the job that is running, they decide its `Sharing`."""

    datasets: Sequence[Dataset]
    shuffles: bool
    batch_size: int | None
    num_shards: int | None
    shard_id: int | None
    remainder: str | None
    drop_last: bool

    @property
    def keeps_size(self) -> bool:
        """Whether a row that cannot be read is replaced, and not left out of its batch."""
        return self.drop_last or self.remainder == "mask"

    def resolve(self, framework_job: DistributedJob | None) -> Sharing:
        """Return the sharing that the arguments ask for, or else the one for the job that an adapter found."""
        if self.shard_id is None and self.num_shards not in (None, 1):
            raise ArgumentError(f"num_shards={self.num_shards} needs a shard_id")
        if framework_job is not None and self.follows(framework_job) and not self.is_sharded_for(framework_job):
            num_shards, shard_id = partition(framework_job.size, framework_job.rank)
        else:
            num_shards, shard_id = partition(1 if self.num_shards is None else self.num_shards, self.shard_id or 0)
        if num_shards > 1 and any(self._partitions()):
            raise ArgumentError("the dataset is sharded already, and sharding it again would leave most rows unread")
        return Sharing(
            self.batch_size, num_shards, shard_id, self._remainder(num_shards), self.drop_last, self.keeps_size
        )

    def follows(self, framework_job: DistributedJob | None) -> bool:
        """Return whether the ranks are those of the job that an adapter found."""
        is_unspecified = self.num_shards is None and self.shard_id is None
        return is_unspecified and framework_job is not None and framework_job.is_data_parallel

    def is_sharded_for(self, job: DistributedJob) -> bool:
        """Return whether every dataset is a view `shard(job.size, job.rank)`, so that ranks have different rows."""
        return all(f"/{job.rank} of {job.size}/" in partitions + "/" for partitions in self._partitions())

    def check_no_duplicates(self, framework_job: DistributedJob | None) -> None:
        """Raise if nothing says which rows are this rank's, in a job of the adapter's framework or under WORLD_SIZE."""
        if complaint := self._complaint(framework_job, framework_job or world_size_job()):
            raise ArgumentError(complaint)

    def doubt(self, framework_job: DistributedJob | None) -> str | None:
        """Return a warning for any other job of several processes.

        It is no error, since a loader there may be right to read every row: one rank may validate alone, and a
        scheduler's tasks may be independent.
        """
        return self._complaint(framework_job, any_job()) if self.num_shards is None else None

    def _complaint(self, framework_job: DistributedJob | None, job: DistributedJob | None) -> str | None:
        if self.num_shards is not None or self.follows(framework_job) or job is None or self.is_sharded_for(job):
            return None
        return f"{job.evidence}, {_REMEDY}"

    def _partitions(self) -> list[str]:
        """Return each dataset's `shard` views, as text such as "/3 of 8", which is empty if there are none."""
        return [plan_of(dataset).properties.partitions for dataset in self.datasets]

    def _remainder(self, num_shards: int) -> str:
        if self.remainder is None and num_shards > 1 and not self.shuffles:
            raise ArgumentError(
                "an unshuffled loader on several shards must choose a remainder, as repeats would bias a metric: "
                "'mask' (equal steps, with a `_valid` column), 'uneven' (each row once), 'drop' or 'repeat'"
            )
        choice("remainder", self.remainder or "repeat", REMAINDERS)
        return self.remainder or "repeat"
