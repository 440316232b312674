# DATA=/folder/of/customers docker compose -f deploy/docker/compose.yaml run --rm job
name: daskmeans

x-node: &node
  image: daskmeans
  pull_policy: never
  init: true
  volumes:
    # Workers read the input and the scratch folder themselves, so all share one path.
    - ${DATA:?set DATA to the folder that holds the input}:/data
    - kernels:/var/cache/daskmeans

services:
  scheduler:
    <<: *node
    command: dask scheduler --host 0.0.0.0 --port 8786 --dashboard-address 0.0.0.0:8787
    ports:
      - 127.0.0.1:8787:8787 # only the dashboard: the scheduler's own port runs any code it is sent

  worker:
    <<: *node
    command: dask worker tcp://scheduler:8786 --nthreads 2 --memory-limit 4GB
    depends_on: [scheduler]
    deploy:
      replicas: 2

  job:
    <<: *node
    command: >-
      daskmeans-nightly customers.csv --keep customer_id
      --scheduler tcp://scheduler:8786 --scratch /data --timeout 120
    depends_on: [worker]

volumes:
  kernels:
