"""The training facts as a graph, and the rules that its paths support. Start at `index`."""
