# Capture hides personal data before it reaches Kafka, and the applier reshapes a table for one target.
apiVersion: headrace.dev/v1alpha1
kind: ReplicationGraph
metadata: {name: sales}
spec:
  source:
    connection: {uriSecretRef: {name: shop-db}}
    tables: [{name: public.customers}, {name: public.orders}]
    mappings:
      - table: public.customers
        columns:
          - {name: card_number, drop: true}
          - {name: email, formula: hmac(lower(value)), hmacKeySecretRef: {name: pseudonyms}}
  queue: {bootstrapServers: "kafka:9092"}
  targets:
    - name: warehouse
      connection: {uriSecretRef: {name: warehouse-db}}
      mappings:
        - table: public.orders
          to: sales.orders
          skipOperations: [DELETE, TRUNCATE]
          columns:
            - {name: amount, to: amount_cents, formula: value * 100}
            - {to: label, formula: "upper(row.country) + '-' + row.city"}
