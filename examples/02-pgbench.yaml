# A pgbench database, replicated to two targets. `make demo` applies this, and makes the three Secrets.
apiVersion: headrace.dev/v1alpha1
kind: ReplicationGraph
metadata: {name: bank}
spec:
  source:
    connection: {uriSecretRef: {name: bank}}
    tables:
      - name: public.pgbench_*
      # It has no key, so PostgreSQL could not publish its updates and deletes.
      - {name: public.pgbench_history, insertOnly: true}
  queue: {bootstrapServers: "kafka:9092"}
  targets:
    - name: reporting
      connection: {uriSecretRef: {name: reporting}}
    - name: archive
      connection: {uriSecretRef: {name: archive}}
