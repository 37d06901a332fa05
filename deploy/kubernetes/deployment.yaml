apiVersion: apps/v1
kind: Deployment
metadata:
  name: cyp
spec: # The autoscaler owns `replicas`.
  selector:
    matchLabels: {app.kubernetes.io/name: cyp, app.kubernetes.io/component: service}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cyp, app.kubernetes.io/component: service}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8000"}
    spec:
      enableServiceLinks: false # The Service `cyp` would otherwise set CYP_PORT to a URL.
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 35 # preStop, the drain, and 20 s for requests in flight.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: cyp, app.kubernetes.io/component: service}
      containers:
        - name: service
          image: cyp-ranker
          args: [serve]
          ports:
            - {name: http, containerPort: 8000}
          envFrom:
            - secretRef: {name: cyp}
          env:
            - name: CYP_STORE # Named, so that a pod does not start without it.
              valueFrom:
                secretKeyRef: {name: cyp, key: CYP_STORE}
            - {name: CYP_CACHE_DIR, value: /var/cache/cyp}
          resources: # One worker uses one core. A CPU limit would only add throttling to the p99.
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          startupProbe: # Allows for compiling, on a processor that the image has no kernels for.
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 180
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop: # Keeps answering until the proxies have dropped this pod.
              sleep: {seconds: 10}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: last-model, mountPath: /var/cache/cyp}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: last-model, emptyDir: {}}
