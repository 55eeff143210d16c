"""The paper's recipe: a list of negatives for each triple, and the choice of F's penalty."""
