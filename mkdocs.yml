site_name: discrim
theme: readthedocs
nav:
  - index.md
  - guide.md
  - credit.md
  - preparing.md
  - explaining.md
  - drift.md
  - study.md
  - validation.md
  - files.md
  - deploying.md
  - remedies.md
  - clustering.md
  - jax.md
  - gpu.md
  - methods.md
  - migrating.md
  - speed.md
  - reference.md
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
