"""The orders behind `Mix`, as "Mix" in spec/samplers.md defines them.

Each dataset of a mix is a *source*, which gives its rows in *passes* without end. A *turn* is a row's number in that
sequence, and a source's *place* is its next turn. A *run position* counts the rows of all sources through all epochs.

- `sources` has each source's own order, and `tokens` counts its tokens.
- `shuffled` is release 1's order, which shuffles a whole epoch's turns.
- `interleaving` is the later one, in which each source takes its turns in order.
- `state` says which of them a run follows, and with which weights, from where on. A loader's state holds it.
- `run_order` gives the epochs that such a state decides, with `leftovers` for a shuffled epoch that was broken off.
- `mixer` puts these together for one list of datasets.
"""
