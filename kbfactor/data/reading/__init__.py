"""From a table's rows to labelled triples.

`triples.read_triples` is the way in. `header` decides what each column holds, helped by the
layouts in `tools` and by `values`; `rows` fetches those columns. `workbooks` and `neo4j_files` say
which tables some files hold.
"""
