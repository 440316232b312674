"""daskmeans beside its peers: `python -m benchmarks --help`.

datasets    what is clustered, generated once and cached
contenders  how each library is called
measure     clocks, memory, and costs in float64
suites/     the cases of each table
runner      a process for each contender, and the stored results
tables      results as Markdown
"""
