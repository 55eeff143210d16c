# Zensical's settings. docs/build.py gathers the pages, and adds `nav` from the README's table.
site_name: kbfactor
theme:
  font: false # the site fetches nothing
  features: [content.code.copy]
use_directory_urls: false # so that it opens from the disk

validation:
  invalid_links: true
  invalid_link_anchors: true

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # The same anchors as in a repository's viewer, so that one link serves both.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }
