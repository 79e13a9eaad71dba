"""Turning the keywords that messages name into this command line's flags."""

import re

# Where a flag is not simply its keyword.
FLAG_NAMES = {
    "n_components": "components",
    "n_neighbors": "neighbors",
    "n_terms": "terms",
    "random_state": "seed",
}

# Quoted text is passed over, since it is the user's own.
_KEYWORD = re.compile(r"""(?<!\w)'[^'\n]*'|`([a-z][a-z_]*)(?:=('[^'\n]*'|"[^"\n]*"|[^`\n]+))?`""")


def with_flags(message: str) -> str:
    """`message` with each keyword in backticks spelt as a flag, and its value beside it."""
    return _KEYWORD.sub(_flag, message)


def _flag(match: re.Match[str]) -> str:
    keyword, value = match.groups()
    if keyword is None:
        return match[0]
    name = FLAG_NAMES.get(keyword, keyword).replace("_", "-")
    if value in (None, "True", "False"):
        return f"--{'no-' * (value == 'False')}{name}"
    value = "none" if value == "None" else value
    if re.fullmatch(r"'[\w.,-]+'", value):
        value = value[1:-1]
    return f"--{name}{'=' if value.startswith('-') else ' '}{value}"
