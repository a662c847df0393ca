# TLS everywhere, with the Secrets that CloudNativePG and Strimzi generate, and limits on WAL, retention and memory.
apiVersion: headrace.dev/v1alpha1
kind: ReplicationGraph
metadata: {name: ledger}
spec:
  source:
    connection:
      host: ledger-rw
      database: ledger
      credentialsSecretRef: {name: ledger-headrace}
      tls: {mode: verify-full, caSecretRef: {name: ledger-ca}}
    tables: [{name: public.*}]
    exclude: [public.tmp_*]
    slot: {maxRetainedWal: 50Gi}
  queue:
    bootstrapServers: "events-kafka-bootstrap:9093"
    topic:
      replicas: 3
      config: {retention.ms: "604800000"}
    tls: {caSecretRef: {name: events-cluster-ca-cert}}
    authentication: {type: scram-sha-512, username: ledger, passwordSecretRef: {name: ledger-kafka}}
  targets:
    - name: standby
      connection:
        uriSecretRef: {name: standby-app}
        tls: {mode: verify-full, caSecretRef: {name: standby-ca}}
      options: {save.skipped.tx.to.kafka: true}
  resyncPolicy: Manual
  deletionPolicy: Retain
  pods:
    resources:
      requests: {cpu: 250m, memory: 256Mi}
      limits: {memory: 1Gi}
