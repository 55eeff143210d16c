"""Node data: what is known of entities apart from their facts, such as names, text and numbers.

`columns` decides how each attribute is used, and `model.NodeModel` is what a run learns of them.
`index.NodeIndex` prepares both for answering. The re-ranker's features start from there.
"""
