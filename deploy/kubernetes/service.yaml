apiVersion: v1
kind: Service
metadata:
  name: cyp
spec:
  selector: {app.kubernetes.io/name: cyp, app.kubernetes.io/component: service}
  ports:
    - {name: http, port: 80, targetPort: http}
