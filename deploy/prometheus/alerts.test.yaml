# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a healthy node with a long backfill raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="boneage"}', values: 1x30}
      - {series: boneage_ledger_up, values: 1x30}
      - {series: boneage_healthy, values: 1x20 0 0 1x8}
      - {series: 'boneage_oldest_waiting_job_seconds{queue="live"}', values: 2x30}
      - {series: 'boneage_oldest_waiting_job_seconds{queue="backfill"}', values: 9000+60x30}
      - {series: 'boneage_oldest_undelivered_seconds{destination="PACS"}', values: 15x30}
      - {series: boneage_spool_free_bytes, values: 50000000000x30}
      - {series: boneage_notices, values: 0x30}
      - {series: 'boneage_certificate_expiry_timestamp_seconds{setting="console.tls.ca"}', values: 2700000x30}
      - {series: boneage_clock_step_seconds, values: 0x30}
      - {series: boneage_broker_up, values: 1x20 0 0 1x8}
      - {series: 'boneage_scanner_flag{scanner="CR1", flag="drifting"}', values: 0x30}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[30m])', eval_time: 30m, exp_samples: []}

  - name: each fault raises its alert once, though two processes report it
    interval: 1m
    input_series:
      - {series: 'up{job="boneage", instance="c"}', values: 0x30}
      - {series: 'boneage_ledger_up{instance="c"}', values: 0x30}
      - {series: 'boneage_healthy{instance="a"}', values: 0x30}
      - {series: 'boneage_healthy{instance="b"}', values: 0x30}
      - {series: 'boneage_oldest_waiting_job_seconds{queue="live", instance="a"}', values: 0+60x30}
      - {series: 'boneage_oldest_undelivered_seconds{destination="PACS", instance="a"}', values: 0+60x30}
      - {series: 'boneage_oldest_undelivered_seconds{destination="PACS", instance="b"}', values: 0+60x30}
      - {series: 'boneage_spool_free_bytes{instance="a"}', values: 1000000000x30}
      - {series: 'boneage_certificate_expiry_timestamp_seconds{setting="console.tls.ca"}', values: 2500000x30}
      - {series: 'boneage_clock_step_seconds{instance="a"}', values: '-7200x30'}
      - {series: 'boneage_broker_up{instance="a"}', values: 0x30}
      - {series: 'boneage_notices{instance="a"}', values: 1x30}
      - {series: 'boneage_scanner_flag{scanner="CR1", flag="drifting", instance="a"}', values: 1x30}
      - {series: 'boneage_scanner_flag{scanner="CR2", flag="new", instance="a"}', values: 1x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="BoneAgeUnreachable"}', value: 1}
          - {labels: '{alertname="BoneAgeLedgerDown"}', value: 1}
          - {labels: '{alertname="BoneAgeUnhealthy"}', value: 1}
          - {labels: '{alertname="BoneAgeImageWaiting"}', value: 1}
          - {labels: '{alertname="BoneAgeReportsUndelivered"}', value: 1}
          - {labels: '{alertname="BoneAgeDiskLow"}', value: 1}
          - {labels: '{alertname="BoneAgeCertificateExpiring"}', value: 1}
          - {labels: '{alertname="BoneAgeClockStepped"}', value: 1}
          - {labels: '{alertname="BoneAgeBrokerDown"}', value: 1}
          - {labels: '{alertname="BoneAgeNotice"}', value: 1}
          - {labels: '{alertname="BoneAgeScannerFlagged"}', value: 1}
          - {labels: '{alertname="BoneAgeNewScanner"}', value: 1}
    alert_rule_test:
      - alertname: BoneAgeScannerFlagged
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, scanner: CR1, flag: drifting}
            exp_annotations: {summary: "CR1 is flagged: drifting. See `boneage scanners`."}

  - name: a missing scrape job is an alert
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="BoneAgeUnreachable"}', value: 1}]
