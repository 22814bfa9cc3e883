"""Changing a dataset without rewriting it, and working with its versions: see spec/edits.md and spec/history.md.

Each public function has a module, and they all take the same steps:

1. `target` turns the user's view into a version and row ids.
2. `job` locks the dataset and gives its latest version, which may be later than the view's. `conflicts` refuses a
   change that would undo what another job did meanwhile.
3. `placing` writes new values into side files and patches. They come from `given_values` or `stored_values`.
4. `job` publishes the next manifest.

For `add_fields` with a function, `computed` first works the values out, with no lock held.
"""
