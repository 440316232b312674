"""Settings in, a fitted model out. Estimators and jobs share this; it needs no scikit-learn."""
