# The operator's DaskJob has no schedule, so a CronJob joins the cluster of cluster.yaml.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: daskmeans-nightly
spec:
  schedule: 15 2 * * *
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      podFailurePolicy:
        rules:
          # Bad or drifted input would be just as bad on a second try.
          - action: FailJob
            onExitCodes: {operator: In, values: [2, 3]}
      template:
        metadata:
          labels: {app: daskmeans-nightly}
        spec:
          restartPolicy: Never
          securityContext: {runAsNonRoot: true, fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
          containers:
            - name: job
              image: registry.example.com/daskmeans:0.2.0
              workingDir: /data
              args:
                - daskmeans-nightly
                - customers.csv
                - --keep=customer_id
                - --scheduler=tcp://daskmeans-scheduler:8786
                - --scratch=/data
              volumeMounts:
                - {name: data, mountPath: /data}
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: daskmeans-data}
