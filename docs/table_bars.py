"""A MkDocs hook. In a table, GitHub needs `\\|` even inside backquotes, where MkDocs would show the backslash."""

import re


def on_page_markdown(markdown: str, **_: object) -> str:
    return re.sub(r"^\|.*", lambda row: row[0].replace(r"\|", "|"), markdown, flags=re.MULTILINE)
