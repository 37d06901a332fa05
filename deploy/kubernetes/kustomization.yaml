# kubectl apply -k deploy/kubernetes, once the Secret `cyp` and the claim `cyp-logs` exist (docs/deployment.md).
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - service.yaml
  - autoscaler.yaml
  - disruption-budget.yaml
  - training.yaml
  # - learner.yaml # Live learning. Its pod starts only if the Secret has CYP_API_KEY.
images:
  - name: cyp-ranker
    newName: registry.example.com/cyp-ranker # Where you pushed it.
    newTag: 0.1.0
