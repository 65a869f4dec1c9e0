"""scikit-learn's scalers and pipelines, read through their public attributes only."""
