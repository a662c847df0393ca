# One wave for both: a later handler would wait on the aborted graph that it is meant to cure.
# Neither suspend nor headrace.dev/resume is set here, so self-heal leaves them alone.
apiVersion: headrace.dev/v1alpha1
kind: ReplicationGraph
metadata:
  name: shop
spec:
  source:
    connection: {uriSecretRef: {name: shop-db}}
    tables: [{name: public.*}]
  queue:
    bootstrapServers: kafka.kafka:9092
  targets:
    - name: reporting
      connection: {uriSecretRef: {name: reporting-db}}
---
apiVersion: headrace.dev/v1alpha1
kind: ErrorHandler
metadata:
  name: skip-duplicate-keys
spec:
  graph: shop
  edge: applier-target
  type: CONSTRAINT_VIOLATION
  subtype: PK
  action: CONTINUE
  continueMax: 100
