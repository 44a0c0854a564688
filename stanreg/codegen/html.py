"""HTML from the templates in `pages/`. Every value is escaped, so a user's label stays text."""

from functools import cache
from typing import Any

import jinja2


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("stanreg.codegen", "pages"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render_html(name: str, **context: Any) -> str:
    return _environment().get_template(f"{name}.html.j2").render(context)
