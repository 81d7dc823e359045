site_name: decoupled-narx
site_description: Small, readable, accurate nonlinear dynamic models from measured signals
strict: true

theme:
  name: readthedocs

nav:
  - index.md
  - tutorial.md
  - settings.md
  - states.md
  - hysteresis.md
  - losses.md
  - noise.md
  - branches.md
  - size.md
  - filter.md
  - bouc-wen.md
  - inversion.md
  - method.md
  - decoupling.md
  - simplifying.md
  - reading.md
  - checking.md
  - plots.md
  - export.md
  - files.md
  - command-line.md
  - model-file.md
  - benchmarks.md
  - architecture.md
  - api.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
