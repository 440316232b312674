"""Thousands of clusters, by rounds whose work does not grow with their number."""
