"""Training on the machines that `TF_CONFIG` names. Training calls `cluster` and `tf_config`."""
