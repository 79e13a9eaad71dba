"""The form in which we hold an HTTP URL that has a query string, such as a presigned link.

The query moves in front of the host, beside any password. The location then ends in the file's
name, as a path does, so that it has a suffix and a folder's files can be joined to it.
"""

import re
from urllib.parse import quote, unquote

_TYPED = re.compile(r"(https?://)(?:([^/?]*)@)?([^?]*)\?([^#]*).*", re.IGNORECASE)
_HELD = re.compile(r"(https?://)([^/]*);query=([^/@]*)@(.*)", re.IGNORECASE)


def is_web(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def move_query(url: str) -> str:
    if not (match := _TYPED.fullmatch(url)):
        return url
    scheme, credentials, place, query = match.groups("")
    return f"{scheme}{credentials};query={quote(query, safe='')}@{place}"


def restore_query(location: str) -> str:
    if not (match := _HELD.fullmatch(location)):
        return location
    scheme, credentials, query, place = match.groups()
    return f"{scheme}{credentials}{'@' if credentials else ''}{place}?{unquote(query)}"
