"""`recordfmt.ray.add_fields`, which is `rf.add_fields` with Ray's actors in place of local processes."""

from collections.abc import Callable, Iterable, Mapping

from recordfmt.arguments import integer
from recordfmt.dataset.dataset import Dataset
from recordfmt.edit.add_fields import BATCH_SIZE, FieldOptions
from recordfmt.edit.batch_function import BatchFunction
from recordfmt.edit.computed import RunOptions, add_computed
from recordfmt.edit.target import Target
from recordfmt.errors import ArgumentError, ArgumentTypeError
from recordfmt.ray.actors import ActorPool
from recordfmt.schema import Schema
from recordfmt.writer.options import Chunks, Compression


def add_fields(
    view: Dataset,
    function: Callable[..., object],
    schema: Mapping[str, str | Mapping[str, object]] | None = None,
    *,
    index: str | Iterable[str] | None = None,
    compression: Compression = None,
    chunks: Chunks = None,
    search: str | Iterable[str] | None = None,
    batch_size: int = BATCH_SIZE,
    resume: bool | None = None,
    progress: Callable[[int, int], object] | None = None,
    concurrency: int | None = None,
    num_cpus: float = 1,
    num_gpus: float = 0,
    fn_constructor_args: Iterable[object] = (),
    fn_constructor_kwargs: Mapping[str, object] | None = None,
    **ray_options: object,
) -> Dataset:
    """Compute fields on a Ray cluster, add them as one version, and return the whole dataset at that version.

    Actors read the batches and call the function. The driver checkpoints the results as `rf.add_fields` does, and
    either function can resume what the other has begun.

    Args:
        view: The rows that get values, and the function's input. All nodes must be able to read its path or URL.
        function: Takes a batch, as `Dataset.take` gives it, and returns a column for each new field. A class stands
            for its instance, which each actor makes once.
        schema: The types of all new fields. By default they are inferred from the first batch.
        index: As for `rf.add_fields`.
        compression: As for `rf.add_fields`.
        chunks: As for `rf.add_fields`.
        search: As for `rf.add_fields`.
        batch_size: The most rows that the function gets at once.
        resume: As for `rf.add_fields`.
        progress: What the driver calls after each batch, with the rows done and the rows in all.
        concurrency: The most actors. By default, as many as the cluster has resources for at the start.
        num_cpus: The CPUs that each actor reserves.
        num_gpus: The GPUs that each actor reserves.
        fn_constructor_args: The arguments of a class.
        fn_constructor_kwargs: The keyword arguments of a class.
        **ray_options: Ray's other options for an actor, such as `memory`, `resources` and `runtime_env`.
    """
    target, declared = Target(view, "add_fields"), None if schema is None else Schema.parse(schema)
    if not callable(function):
        raise ArgumentTypeError(f"expected a function, not {type(function).__name__}; rf.add_fields takes columns")
    arguments = tuple(fn_constructor_args)
    if (arguments or fn_constructor_kwargs) and not isinstance(function, type):
        raise ArgumentError("fn_constructor_args and fn_constructor_kwargs are for a class, and not for a function")
    actors = ActorPool(
        BatchFunction(view, function, arguments, fn_constructor_kwargs),
        None if concurrency is None else integer("concurrency", concurrency, 1),
        {"num_cpus": num_cpus, "num_gpus": num_gpus, **ray_options},
    )
    running = RunOptions(batch_size, resume, progress)
    return add_computed(target, actors, declared, FieldOptions.of(index, compression, chunks, search), running)
