# Stand-ins. Keep real credentials out of Git, and give the ExternalSecret or SealedSecret this same wave.
apiVersion: v1
kind: Secret
metadata:
  name: shop-db
  annotations: {argocd.argoproj.io/sync-wave: "-1"}
stringData:
  uri: postgresql://headrace:change-me@shop-db:5432/shop
---
apiVersion: v1
kind: Secret
metadata:
  name: reporting-db
  annotations: {argocd.argoproj.io/sync-wave: "-1"}
stringData:
  uri: postgresql://headrace:change-me@reporting-db:5432/reporting
