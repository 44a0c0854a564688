"""A MkDocs hook, which puts the repository's changelog on the site."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files


def on_files(files: Files, config: MkDocsConfig) -> Files:
    text = Path(config.config_file_path).with_name("CHANGELOG.md").read_text("utf-8")
    # Its links start from the repository's root.
    files.append(File.generated(config, "changelog.md", content=text.replace("](docs/", "](")))
    return files
