"""`rf.Loader`, which shares an epoch's order among ranks and reads one rank's batches.

A batch passes through these modules:

- `loader` checks the arguments and is the public class.
- `ranks` decides which rank this process is, from the arguments or from the distributed job that `jobs` detects.
- `schedule` cuts that rank's share of the sampler's order into steps, each with the row numbers of one batch.
- `reader` runs the steps through a runner from `hooks`, which may use threads, and `fetch` reads the batch of each.
- `progress` counts the batches delivered, and `state` saves and restores that position.

`resume` decides where a loaded state goes on. If the data has changed, `lineage` finds the versions that the state
names, `changes` compares those with the present ones, and `continuation` works out the epoch's saved order.
`mix_resume` lets a mix go on from its datasets' places, with new weights too.

`timeline` records the ranks and batch sizes that a run has had. From that, `step_finder` finds the `epoch_part` with a
step, and `explain` names its rows. `description` turns a loader into JSON, and rebuilds it from that.

An *iteration* is one loop over a loader: a whole epoch, or the rest of one after a state was loaded. A *cursor* is a
position in an epoch. Adapters for frameworks use `adapter`, with `dense` and `signature` for their arrays.
"""
