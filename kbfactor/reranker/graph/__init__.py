"""The training facts as a graph, and the rules that its paths support.

Two terms are used throughout:

- A *directed relation* is a relation followed forwards or backwards. Its id is `2 * relation`
  forwards and one more backwards, so `id ^ 1` is its inverse. Asking for the head of a fact is
  then the same as asking for a tail along the backward relation.
- A *metapath* is the sequence of directed relations along a path, such as "borders, continent".

A loop that Python calls is `compiled`. Its helpers use numba's `register_jitable`, which is
quicker to compile. Called from Python, those are ordinary functions.

The rest of the package starts from `index.PathIndex`, and calls `evidence` for reasons.
"""
