site_name: distsparse
site_description: Label high-dimensional data from few examples
site_dir: build/site
strict: true
use_directory_urls: false  # So that the built pages also open from a folder.

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # The site asks no other host for anything.
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight, toc.integrate]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Start: index.md
  - Which job, or another tool: choosing.md
  - Guides:
      - guides/tables.md
      - guides/text.md
      - guides/photos.md
      - guides/cells.md
      - guides/signals.md
      - guides/rasters.md
      - guides/graphs.md
      - guides/wrong-labels.md
      - guides/labelling-loop.md
  - Running at scale:
      - clusters.md
      - slurm.md
      - kubernetes.md
      - reruns.md
  - How it works:
      - classifiers.md
      - clustering.md
      - confidence.md
      - solvers.md
      - benchmarks.md
      - papers.md
      - architecture.md
  - Reference:
      - data.md
      - reading-tables.md
      - encoders.md
      - cells.md
      - results.md
      - formats.md
      - api.md
      - reference.md
