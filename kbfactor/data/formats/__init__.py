"""Opening a file of each format, one format to a module.

The rest of the package uses `table` for rows of text, `files` for opening and limits, `rdf` and
`obo` for statements, and `workbook` for writing xlsx.
"""
