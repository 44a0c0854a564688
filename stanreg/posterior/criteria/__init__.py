"""How well a model predicts: cross-validation, information criteria, calibration and model weights."""
