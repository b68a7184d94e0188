# Four shards as an Indexed Job, and their merge as a Job that is held until they have ended.
# Put the output of `CGO_ENABLED=0 go test -c -o load.test ./examples/sharded` in an image as /load.test,
# with CA certificates if the endpoint is HTTPS. Set the image and the settings below, and then:
#
#   kubectl apply -f job.yaml
#   kubectl wait job/load-shards --for=jsonpath='{.status.conditions[0].status}'=True --timeout=35m
#   kubectl patch job/load-merge -p '{"spec":{"suspend":false}}'
#   kubectl wait job/load-merge --for=condition=Complete --timeout=5m
#   kubectl logs job/load-merge
#
# The first wait ends when the shards have, well or badly. The second is the gate.
# Before the next run, delete both Jobs and change PERFTEST_REPORT_DIR.
apiVersion: v1
kind: ConfigMap
metadata:
  name: load-settings
data:
  PERFTEST_URL: http://model.example.com:8000
  PERFTEST_REPORT_DIR: /reports/run-1
  PERFTEST_SHARD_WAIT: 10m # for the last pod to be scheduled and pull its image
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: load-reports
spec:
  accessModes: [ReadWriteMany] # set storageClassName to a class that has this, such as NFS
  resources:
    requests:
      storage: 1Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: load-shards
spec:
  completionMode: Indexed
  completions: 4 # these two and the n of PERFTEST_SHARD must be equal
  parallelism: 4
  backoffLimitPerIndex: 0 # a shard cannot be retried alone, and its failure must not stop the others
  activeDeadlineSeconds: 1800
  template:
    spec:
      restartPolicy: Never
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {batch.kubernetes.io/job-name: load-shards}
      containers:
        - name: shard
          image: registry.example.com/load-test:1
          command: [/load.test, -test.v]
          envFrom:
            - configMapRef: {name: load-settings}
          env:
            - name: INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - name: PERFTEST_SHARD
              value: $(INDEX)/4
            - name: PERFTEST_API_KEY
              valueFrom:
                secretKeyRef: {name: load-key, key: api-key, optional: true}
          resources:
            requests: {cpu: "1", memory: 256Mi} # no CPU limit: throttling would pause the generator
          volumeMounts:
            - {name: reports, mountPath: /reports}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: reports
          persistentVolumeClaim: {claimName: load-reports}
        - name: tmp
          emptyDir: {}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: load-merge
spec:
  suspend: true
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532}
      containers:
        - name: merge
          image: registry.example.com/load-test:1
          command: [/load.test, -test.v]
          envFrom:
            - configMapRef: {name: load-settings}
          env:
            - {name: PERFTEST_SHARD, value: merge}
          volumeMounts:
            - {name: reports, mountPath: /reports}
      volumes:
        - name: reports
          persistentVolumeClaim: {claimName: load-reports}
