"""Reword the library's messages for the command line, where its advice must name commands and not functions."""

from recordfmt.display import printable

_COMMAND_WORDS = {
    "; rf.merge makes": "; `recordfmt merge` makes",
    "join them with rf.merge": "join them with `recordfmt merge`",
    "as rf.merge and": "as `recordfmt merge` and",
    "; rf.untag frees": "; `recordfmt tag --delete` frees",
    "with rf.untag or ": "with ",
    "; open the dataset again": "; run the command again",
    "open a writer there with resume=True to go on from them, or resume=False to discard them": (
        "run that job again with --resume to go on from them, or with --restart to discard them (in Python, "
        "resume=True or False)"
    ),
}


def for_terminal(message: object) -> str:
    """Return an error or a warning as one line of printable text that speaks of commands."""
    text = str(message)
    for python_words, command_words in _COMMAND_WORDS.items():
        text = text.replace(python_words, command_words)
    return printable(text)
