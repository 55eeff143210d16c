site_name: kbfactor
theme:
  name: material
  font: false # the site fetches nothing
  features: [content.code.copy, navigation.sections]
use_directory_urls: false # so that it opens from the disk

# The hook lays the site out like the repository, so these paths start at its root.
hooks: [docs/hooks.py]
nav:
  - Home: README.md
  - Learn:
      - docs/index.md
      - Tutorial: docs/tutorial.md
      - docs/instant.md
      - docs/concepts.md
  - Data:
      - docs/data.md
      - docs/formats.md
      - Splits: docs/splitting.md
      - datasets/README.md
      - Tables: docs/tables.md
  - Train:
      - docs/training.md
      - The fast preset: docs/fast.md
      - docs/paths.md
      - docs/nodes.md
      - docs/updating.md
      - docs/scale.md
      - Ray: docs/ray.md
      - docs/plugins.md
  - Use a run:
      - docs/questions.md
      - docs/discovery.md
      - docs/curating.md
      - docs/serving.md
      - docs/write-back.md
      - docs/evaluation.md
      - docs/runs.md
      - docs/reference.md
  - Results and papers:
      - docs/results.md
      - docs/claims.md
      - The later recipe: docs/ijcai.md
      - docs/nlfm.md
      - docs/reproducing.md
  - Develop:
      - CONTRIBUTING.md
      - docs/design.md
      - docs/kernels.md

validation:
  links:
    anchors: warn
    unrecognized_links: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # The same anchors as in a repository's viewer, so that one link serves both.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            show_if_no_docstring: true
            separate_signature: true
            members_order: source
            filters: ["!^_"]
