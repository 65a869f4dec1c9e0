"""A MkDocs hook that lays out the site as the repository is, so that each link works in both."""

from pathlib import Path

from mkdocs.plugins import event_priority
from mkdocs.structure.files import File, Files

PAGES = ["README.md", "CHANGELOG.md", "docs/**/*.md", "docs/**/*.png", "notebooks/*.ipynb"]


@event_priority(100)  # before the plugin that renders the notebooks
def on_files(files, config):
    root = Path(config.docs_dir).parent
    paths = [path.relative_to(root).as_posix() for each in PAGES for path in root.glob(each)]
    pages = [File(path, str(root), config.site_dir, config.use_directory_urls) for path in paths]
    return Files([*pages, *(file for file in files if file.src_dir != config.docs_dir)])
