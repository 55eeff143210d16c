"""The first paper, "Joint Matrix-Tensor Factorization for Knowledge Base Inference", in Keras.

| in the paper | here |
| --- | --- |
| E, TransE, DistMult and ComplEx | `scorers/tensor_models.py`, built on `scorers/tensor.py` |
| F, with a vector for each entity pair | `scorers/f.py` |
| the two MFreq baselines | `scorers/mfreq.py` |
| unit norms, and the vector of an unseen (OOV) entity or pair | `scorers/vectors.py` |
| the log-likelihood and max-margin losses | `losses.py` |
| 200 negatives for each triple, drawn once | `negatives.py` |
| batches of 20,000 | `batches.py` |
| AdaGrad at a rate of 0.5 | `adagrad.py` |
| the joint objectives AS, AL and RAL | `objective.py` |

`model.py` puts these together as a `keras.Model`, which Keras's own `fit` trains. Start there. The
paper's numbers are the defaults of `core.settings.Settings`, and its evaluation is in `ranking`.

The rest is not in the paper. `adapter.py` passes a model to the code that answers queries,
`counting.py` ranks on a GPU, and `backend.py` holds what differs between Keras's backends.
`training` has quicker steps for the same objective, and tests hold them equal to this one.
"""
