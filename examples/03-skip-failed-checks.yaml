# With no handler, a row that breaks a constraint of the target stops that applier. This one records such rows and goes
# on. `headrace conflicts repair bank` brings them over later.
apiVersion: headrace.dev/v1alpha1
kind: ErrorHandler
metadata: {name: skip-failed-checks}
spec:
  graph: bank
  edge: applier-target
  target: reporting
  type: CONSTRAINT_VIOLATION
  subtype: CHECK
  action: CONTINUE
  continueMax: 10000
