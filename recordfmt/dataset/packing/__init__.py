"""What `Dataset.pack` needs apart from its plan node, which is plan/pack.py. spec/packing.md defines the layouts.

A *document* is a row of the view that is packed, and its *size* is its number of tokens with any separator. A packed
row is made of *segments*, each a piece of one document, and then of padding.

- `settings` checks the arguments.
- `sizes` gets the documents' sizes from the indexes.
- `layouts` decides from those which documents are in each row, and keeps that in `sorted_integers`.
- `filling` makes a batch of rows from the documents that were read.
- `stock_trainer` warns when a trainer of transformers takes each such row for one document.
"""
