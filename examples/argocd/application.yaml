# Syncs the folder shop/. Argo CD deletes waves in reverse, so the Secrets outlive the graph's clean-up.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: shop-replication
  namespace: argocd
  finalizers: [resources-finalizer.argocd.argoproj.io]
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/headrace.git
    targetRevision: main
    path: examples/argocd/shop
  destination:
    server: https://kubernetes.default.svc
    namespace: shop
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    # Not PruneLast: a renamed handler would be refused as a duplicate of the one that it replaces.
    syncOptions: [CreateNamespace=true]
