"""What people write without daskmeans: `python usual_script.py INPUT K SEED LABELS`."""

import sys

import pandas as pd
from sklearn.cluster import KMeans
from sklearn.preprocessing import StandardScaler

source, k, seed, output = sys.argv[1:]
table = pd.read_csv(source) if source.endswith(".csv") else pd.read_parquet(source)
labels = KMeans(int(k), random_state=int(seed)).fit_predict(StandardScaler().fit_transform(table))
pd.DataFrame({"cluster": labels}).to_parquet(output)
