apiVersion: apps/v1
kind: Deployment
metadata:
  name: cyp-learn
spec:
  replicas: 1 # More would stand by, and take over within seconds.
  selector:
    matchLabels: {app.kubernetes.io/name: cyp, app.kubernetes.io/component: learner}
  strategy: {type: Recreate} # The stream holds the feedback meanwhile.
  template:
    metadata:
      labels: {app.kubernetes.io/name: cyp, app.kubernetes.io/component: learner}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: learner
          image: cyp-ranker
          args: [learn, --archive, /data/archive, --require-key]
          envFrom:
            - secretRef: {name: cyp}
          env: # Named, so that a pod does not start without them. With no key, anyone could teach the model.
            - name: CYP_STORE
              valueFrom:
                secretKeyRef: {name: cyp, key: CYP_STORE}
            - name: CYP_API_KEY
              valueFrom:
                secretKeyRef: {name: cyp, key: CYP_API_KEY}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 3Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: data, mountPath: /data}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: data
          persistentVolumeClaim: {claimName: cyp-logs}
