# Build with: mkdocs build --strict --config-file .mkdocs.yml
site_name: statsscale
hooks: [docs/layout.py]
site_dir: build/site
use_directory_urls: false  # so that it opens from disk
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, toc.integrate]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}
plugins:
  - search
  - mkdocs-jupyter: {include: ["*.ipynb"], cache: false}
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            filters: ["!^_"]

nav:
  - Home: README.md
  - Guides:
      - docs/guides/convergence.md
      - docs/guides/report.md
      - docs/guides/interaction.md
      - docs/guides/ratios.md
      - docs/guides/prescaled.md
      - docs/guides/resampling.md
      - docs/guides/marginal_effects.md
      - docs/from_r_and_stata.md
  - Reference:
      - docs/scale.md
      - docs/unscale.md
      - docs/standardized.md
      - docs/questions.md
      - docs/gls.md
      - docs/models.md
      - docs/scikit_learn.md
      - docs/other_libraries.md
      - docs/saving.md
      - docs/api.md
  - Notebooks:
      - notebooks/1_scaling_and_unscaling.ipynb
      - notebooks/2_two_kinds_of_interaction.ipynb
      - notebooks/3_standardized_coefficients.ipynb
      - notebooks/4_gls.ipynb
      - notebooks/5_convergence.ipynb
  - Project:
      - docs/figures.md
      - docs/architecture.md
      - CHANGELOG.md
