# The chart replaces each name in angle brackets with that value of monitoring.alerts.
groups:
  - name: headrace
    rules:
      - alert: HeadraceAborted
        expr: max by (graph, module) (headrace_module_state{state="Aborted"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.module }} of {{ $labels.graph }} has aborted"
          description: Run headrace status for the error and the next command.
      - alert: HeadraceRetrying
        expr: max by (graph, module) (headrace_module_state{state="Retrying"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.module }} of {{ $labels.graph }} keeps retrying"
          description: It aborts when its attempts run out. Run headrace status for the edge and the error.
      - alert: HeadraceNotRunning
        expr: max by (graph) (headrace_graph_state{state="Pending"}) == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "A module of {{ $labels.graph }} is not running"
          description: Run kubectl get replicationgraphs for the cause and its cure.
      - alert: HeadraceLagging
        expr: >-
          max by (graph, module) (headrace_lag_seconds) > <lagSeconds>
          unless on (graph, module) headrace_module_state{state=~"Suspended|Aborted|Copying"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.module }} of {{ $labels.graph }} is {{ $value | humanizeDuration }} behind"
          description: Run headrace status to see where changes are held up.
      - alert: HeadraceRowsSkipped
        expr: max by (graph, module) (headrace_skipped_vectors) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.module }} of {{ $labels.graph }} lacks {{ $value }} skipped changes"
          description: Run headrace conflicts list, then repair or discard them.
      - alert: HeadraceTablesOutOfSync
        expr: max by (graph, module) (headrace_tables_out_of_sync) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.module }} of {{ $labels.graph }} has {{ $value }} tables that differ"
          description: The graph's InSync condition names each table and its cure.
      - alert: HeadraceTablesUnproved
        expr: max by (graph, module) (headrace_tables_unproved) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.module }} of {{ $labels.graph }} has {{ $value }} tables that may differ"
          description: Run headrace verify. The graph's InSync condition names each table and what happened to it.
      - alert: HeadraceWalRetained
        expr: >-
          100 * max by (graph) (headrace_retained_wal_bytes)
          / (max by (graph) (headrace_max_retained_wal_bytes) > 0) > <retainedWalPercent>
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The slot of {{ $labels.graph }} holds {{ $value | humanize }}% of maxRetainedWal"
          description: At 100% a stopped capture drops its slot, and a resync follows. Get capture running.
      - alert: HeadraceNearRetention
        expr: max by (graph, module) (headrace_retention_used_percent) > <retentionPercent>
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.module }} of {{ $labels.graph }} has used {{ $value }}% of the topic's retention"
          description: At 100% it needs a resync. Get the applier running, or raise the topic's retention.
      - alert: HeadraceSlotAbandoned
        expr: increase(headrace_operator_abandoned_slots_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: A deleted graph has left its slot on the source
          description: The slot holds WAL until it is dropped. The SlotAbandoned Event and the operator's log name it.
