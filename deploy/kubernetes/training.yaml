apiVersion: batch/v1
kind: CronJob
metadata:
  name: cyp-train
spec:
  schedule: "17 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 21600
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 14400
      podFailurePolicy:
        rules:
          - action: FailJob # The model was refused, and the same log would be refused again.
            onExitCodes: {containerName: trainer, operator: In, values: [3]}
          - action: Ignore
            onPodConditions:
              - {type: DisruptionTarget, status: "True"}
      template:
        metadata:
          labels: {app.kubernetes.io/name: cyp, app.kubernetes.io/component: trainer}
        spec:
          restartPolicy: Never
          enableServiceLinks: false
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: trainer
              image: cyp-ranker
              args: [train, /data/logs, --ads, /data/ads.csv, --memory-limit, 4GB]
              envFrom:
                - secretRef: {name: cyp}
              env:
                - name: CYP_STORE # Without it, the model would go to a folder that dies with the pod.
                  valueFrom:
                    secretKeyRef: {name: cyp, key: CYP_STORE}
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {memory: 8Gi}
              securityContext:
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: tmp, mountPath: /tmp}
                - {name: data, mountPath: /data, readOnly: true}
          volumes:
            - {name: tmp, emptyDir: {}}
            - name: data
              persistentVolumeClaim: {claimName: cyp-logs, readOnly: true}
