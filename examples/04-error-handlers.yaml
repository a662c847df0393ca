# Handlers for the graph in 01-smallest.yaml. The most specific match wins, which
#   headrace explain -f examples/01-smallest.yaml -f examples/04-error-handlers.yaml
# shows error by error.
apiVersion: headrace.dev/v1alpha1
kind: ErrorHandler
metadata: {name: wait-a-day-for-the-source}
spec:
  graph: shop
  edge: source-capture
  type: CONNECTION_ERROR
  action: RETRY
  retry: {attempts: 2880, intervalSeconds: 30}
---
apiVersion: headrace.dev/v1alpha1
kind: ErrorHandler
metadata: {name: follow-new-columns}
spec:
  graph: shop
  edge: applier-target
  type: DML_ERROR
  action: RETRY
---
apiVersion: headrace.dev/v1alpha1
kind: ErrorHandler
metadata: {name: skip-duplicate-keys}
spec:
  graph: shop
  edge: applier-target
  type: CONSTRAINT_VIOLATION
  subtype: PK
  opcodes: [INSERT]
  action: CONTINUE
  continueMax: 100
---
apiVersion: headrace.dev/v1alpha1
kind: ErrorHandler
metadata: {name: never-skip-a-payment}
spec:
  graph: shop
  edge: applier-target
  type: CONSTRAINT_VIOLATION
  subtype: PK
  tables: [public.payments]
  action: ABORT
