"""Readers, writers, the model file and checkpoints. Handles plain records, not estimators."""
