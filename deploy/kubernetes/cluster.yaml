# Needs the Dask operator, and the image of deploy/docker in a registry of yours.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: daskmeans
spec:
  scheduler:
    spec:
      securityContext: {runAsNonRoot: true}
      containers:
        - name: scheduler
          image: registry.example.com/daskmeans:0.2.0
          args: [dask, scheduler]
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
            - {name: http-dashboard, containerPort: 8787, protocol: TCP}
          readinessProbe:
            httpGet: {port: http-dashboard, path: /health}
    service:
      type: ClusterIP
      selector: {dask.org/cluster-name: daskmeans, dask.org/component: scheduler}
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
  worker:
    replicas: 4
    spec:
      securityContext: {runAsNonRoot: true, fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: worker
          image: registry.example.com/daskmeans:0.2.0
          # The operator sets the name and the scheduler's address. Dask reads the limits itself.
          args: [dask, worker, --name, $(DASK_WORKER_NAME)]
          resources:
            limits: {cpu: "4", memory: 8Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: daskmeans-data}
---
# The input, the scratch folder and the outputs, seen at one path by the job and every worker.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: daskmeans-data
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 100Gi}
---
# Dask runs any code that it is sent, so admit only the cluster, the job and the operator.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: daskmeans
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: daskmeans}
  ingress:
    - from:
        - podSelector:
            matchLabels: {dask.org/cluster-name: daskmeans}
        - podSelector:
            matchLabels: {app: daskmeans-nightly}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
