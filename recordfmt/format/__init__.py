"""Bytes to values and back, with a module for each chapter of spec/. Nothing here opens a file or starts a thread.

| Module                                | Chapter                            |
| ------------------------------------- | ---------------------------------- |
| `versions`                            | README.md: versions and `requires` |
| `record`                              | record.md                          |
| `shard`                               | shard.md                           |
| `manifest`, `entries`, `checked_json` | manifest.md                        |
| `journal`                             | journal.md                         |
| `edits`, `row_sets`                   | edits.md                           |
| `history`                             | history.md                         |
| `index`                               | index.md                           |
| `order`                               | order.md                           |

The chapter schema.md has a package of its own, `recordfmt.schema`.
"""
