# For `promtool test rules`. The graph ns/bad has every fault, and ns/good stays just short of each.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'headrace_module_state{graph="ns/bad", module="applier/a", state="Aborted"}', values: 1x40}
      - {series: 'headrace_module_state{graph="ns/bad", module="capture", state="Retrying"}', values: 1x40}
      - {series: 'headrace_module_state{graph="ns/good", module="capture", state="Aborted"}', values: 0x40}
      - {series: 'headrace_module_state{graph="ns/good", module="capture", state="Retrying"}', values: 0x32 1x7}
      - {series: 'headrace_graph_state{graph="ns/bad", state="Pending"}', values: 1x40}
      - {series: 'headrace_graph_state{graph="ns/good", state="Pending"}', values: 0x30 1x9}
      - {series: 'headrace_lag_seconds{graph="ns/bad", module="applier/a"}', values: 900x40}
      - {series: 'headrace_lag_seconds{graph="ns/bad", module="applier/b"}', values: 900x40}
      - {series: 'headrace_lag_seconds{graph="ns/good", module="applier/a"}', values: 300x40}
      - {series: 'headrace_skipped_vectors{graph="ns/bad", module="applier/b"}', values: 3x40}
      - {series: 'headrace_skipped_vectors{graph="ns/good", module="applier/a"}', values: 3x10 0x29}
      - {series: 'headrace_tables_out_of_sync{graph="ns/bad", module="applier/b"}', values: 2x40}
      - {series: 'headrace_tables_out_of_sync{graph="ns/good", module="applier/a"}', values: 0x20 1x19}
      - {series: 'headrace_tables_unproved{graph="ns/bad", module="applier/b"}', values: 2x40}
      - {series: 'headrace_tables_unproved{graph="ns/good", module="applier/a"}', values: 0x20 1x19}
      - {series: 'headrace_retained_wal_bytes{graph="ns/bad", module="capture"}', values: 800x40}
      - {series: 'headrace_max_retained_wal_bytes{graph="ns/bad", module="capture"}', values: 1000x40}
      - {series: 'headrace_retained_wal_bytes{graph="ns/good", module="capture"}', values: 700x40}
      - {series: 'headrace_max_retained_wal_bytes{graph="ns/good", module="capture"}', values: 1000x40}
      - {series: 'headrace_retention_used_percent{graph="ns/bad", module="applier/a"}', values: 71x40}
      - {series: 'headrace_retention_used_percent{graph="ns/good", module="applier/a"}', values: 70x40}
      - {series: headrace_operator_abandoned_slots_total, values: 0x20 1x19}
    promql_expr_test:
      - expr: sum by (alertname, graph, module) (ALERTS{alertstate="firing"})
        eval_time: 36m
        exp_samples:
          - {labels: '{alertname="HeadraceAborted", graph="ns/bad", module="applier/a"}', value: 1}
          - {labels: '{alertname="HeadraceRetrying", graph="ns/bad", module="capture"}', value: 1}
          - {labels: '{alertname="HeadraceNotRunning", graph="ns/bad"}', value: 1}
          - {labels: '{alertname="HeadraceLagging", graph="ns/bad", module="applier/b"}', value: 1}
          - {labels: '{alertname="HeadraceRowsSkipped", graph="ns/bad", module="applier/b"}', value: 1}
          - {labels: '{alertname="HeadraceTablesOutOfSync", graph="ns/bad", module="applier/b"}', value: 1}
          - {labels: '{alertname="HeadraceTablesUnproved", graph="ns/bad", module="applier/b"}', value: 1}
          - {labels: '{alertname="HeadraceWalRetained", graph="ns/bad"}', value: 1}
          - {labels: '{alertname="HeadraceNearRetention", graph="ns/bad", module="applier/a"}', value: 1}
          - {labels: '{alertname="HeadraceSlotAbandoned"}', value: 1}
    alert_rule_test:
      - alertname: HeadraceLagging
        eval_time: 36m
        exp_alerts:
          - exp_labels: {severity: warning, graph: ns/bad, module: applier/b}
            exp_annotations:
              summary: applier/b of ns/bad is 15m 0s behind
              description: Run headrace status to see where changes are held up.
