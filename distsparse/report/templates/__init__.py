"""The pages' templates. Whatever is put into one is escaped, so users' text stays text."""

import base64
import hashlib
from typing import Any

import jinja2
import numpy as np

from distsparse.report.style import short


def render(template: str, **values: Any) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, ""),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"cell": _cell, "base64": _base64, "sha256": _sha256}
    return environment.get_template(template).render(**values).encode(errors="replace")


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:.3g}" if abs(value) < 100 else f"{value:,.0f}"
    return f"{value:,}" if isinstance(value, int) else short(value, 200)


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _sha256(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
