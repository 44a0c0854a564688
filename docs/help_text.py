"""A Griffe extension, by which the API page shows the docstrings that `help()` shows.

`entry_point` completes a docstring on the function's wrapper, and Griffe would read that of the function inside.
"""

import inspect
from typing import Any

import griffe


class HelpText(griffe.Extension):
    def on_function_instance(self, *, node: Any, func: griffe.Function, **_: Any) -> None:
        if func.docstring is None or not isinstance(node, griffe.ObjectNode):
            return
        wrapper = getattr(node.parent.obj, node.name)
        func.docstring.value = inspect.cleandoc(wrapper.__doc__)
