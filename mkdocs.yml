site_name: tprod
site_dir: build/site
use_directory_urls: false # So that the pages also open as local files.
strict: true
exclude_docs: |
  hooks.py
  __pycache__/
watch: [README.md, tprod]
hooks: [docs/hooks.py]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false # It would come from another host.
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/hooks.py]
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_labels: false
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            show_source: false

nav:
  - Start: index.md
  - conventions.md
  - names.md
  - Jobs:
      - algebra.md
      - svd.md
      - compression.md
      - faces.md
      - studies.md
      - recovery.md
      - networks.md
      - graphs.md
      - covariance.md
      - gpu.md
      - scaling.md
  - Reference:
      - files.md
      - format.md
      - results.md
      - performance.md
      - architecture.md
  - API:
      - api.md # docs/hooks.py adds a page for each module.
