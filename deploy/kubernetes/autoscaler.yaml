apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: cyp
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: cyp}
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: Resource
      resource: # At half load, one of two replicas can take over from the other.
        name: cpu
        target: {type: Utilization, averageUtilization: 50}
