"""scikit-learn's conventions around the models. Thin: validate, call, store."""
