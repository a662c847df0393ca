# The smallest graph: every table of one schema, copied and then streamed to one target.
apiVersion: v1
kind: Secret
metadata: {name: shop-db}
stringData: {uri: "postgresql://headrace:change-me@shop-db:5432/shop"}
---
apiVersion: v1
kind: Secret
metadata: {name: reporting-db}
stringData: {uri: "postgresql://headrace:change-me@reporting-db:5432/shop"}
---
apiVersion: headrace.dev/v1alpha1
kind: ReplicationGraph
metadata: {name: shop}
spec:
  source:
    connection: {uriSecretRef: {name: shop-db}}
    tables: [{name: public.*}]
  queue: {bootstrapServers: "kafka:9092"}
  targets:
    - name: reporting
      connection: {uriSecretRef: {name: reporting-db}}
