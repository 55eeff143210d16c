"""From the options that a user gives to checked settings. `presets` imports no Keras."""
