site_name: stanreg
theme:
  name: readthedocs
  highlightjs: false
exclude_docs: |
  *.py
  guides/answers.*
  __pycache__/
extra_css: [style.css]
hooks: [docs/table_bars.py, docs/changelog_page.py]
validation:
  anchors: warn
  omitted_files: warn
markdown_extensions: [tables, fenced_code]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            force_inspection: true
            extensions: [docs/help_text.py]
            filters: ["!^_"]
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            show_labels: false
            separate_signature: true
            line_length: 100
            docstring_section_style: list
nav:
  - Getting started: index.md
  - Tutorial: guides/nominal.md
  - Coming from brms: from-brms.md
  - Guides:
      - Likert items: guides/likert.md
      - A trial with dropout: guides/trial.md
      - Reaction times: guides/reaction-times.md
      - Survival: guides/survival.md
      - Counts in ecology: guides/ecology.md
      - Surveys: guides/surveys.md
      - Meta-analysis: guides/meta-analysis.md
      - Prediction: guides/prediction.md
      - A choice study: guides/choices.md
      - Many models: guides/many-models.md
  - Models:
      - formulas.md
      - families.md
      - priors.md
      - nominal.md
      - choices.md
      - multilevel.md
      - surveys.md
      - special-terms.md
      - mixtures.md
      - latent-values.md
      - custom-families.md
  - After the fit:
      - fits.md
      - effects.md
      - survival.md
      - checking.md
      - scoring.md
      - comparing.md
      - selection.md
  - Running:
      - engine.md
      - saving.md
      - export.md
      - batches.md
      - command-line.md
  - Reference:
      - api.md
      - limits.md
      - methods.md
      - performance.md
      - validation.md
      - architecture.md
      - extending.md
  - changelog.md
  - contributing.md
