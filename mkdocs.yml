site_name: ppmle
site_description: Maximum likelihood for PyMC models
strict: true
use_directory_urls: false  # so that the built pages also open from a disk
hooks: [docs/site/hooks.py]  # adds index.md, the reference, and linked files from outside docs/
exclude_docs: /site/*.py
watch: [README.md, ppmle]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # the default fonts come from an outside host
  icon: {logo: material/chart-bell-curve}
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]
  palette: {primary: blue grey, accent: deep orange}
extra_css: [site/style.css]

markdown_extensions:
  - toc: {permalink: true, toc_depth: 3}
  - pymdownx.highlight:
      pygments_lang_class: true
      extend_pygments_lang: [{name: output, lang: text}]
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_options: {warn_missing_types: false}
            docstring_section_style: list
            allow_inspection: false  # the source is read, and PyMC is never imported
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            group_by_category: false
            separate_signature: true
            line_length: 80
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Overview: index.md
  - tutorial.md
  - Fitting:
      - fitting.md
      - verdicts.md
      - cross-check.md
      - estimators.md
  - After the fit:
      - inference.md
      - prediction.md
      - simulation.md
      - saving.md
  - Kinds of model:
      - models.md
      - hierarchical.md
      - series.md
      - many-parameters.md
  - Other tools:
      - comparing.md
      - importing.md
      - from-r.md
      - command-line.md
      - files.md
  - Gallery:
      - Pareto incomes: gallery/pareto.md
      - A normal sample: gallery/normal.md
      - Sampling distributions: gallery/sampling-distributions.md
  - Reference:
      - Names at a glance: api.md
      - reference/functions.md
      - reference/results.md
      - reference/models.md
      - reference/errors.md
      - methods.md
      - densities.md
      - performance.md
  - Project:
      - repository/CHANGELOG.md
      - repository/CONTRIBUTING.md
      - architecture.md
