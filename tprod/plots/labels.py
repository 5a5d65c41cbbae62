"""Users' text in figures."""

from typing import Any


def short(label: Any, longest: int = 22) -> str:
    text = "".join(c if c.isprintable() else "?" for c in str(label))
    return text if len(text) <= longest else "…" + text[1 - longest :]
