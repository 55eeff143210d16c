"""From a table's rows to labelled triples.

`triples` is the way in, and `edge_tables` takes a table through its steps: `edge_layout` decides
which columns hold the triple, `rows` fetches them, `literals`, `node_data` and `marks` take out
what is no fact, and `sanity_checks` refuses a wrong guess. `parsed_files` joins several files.
"""
