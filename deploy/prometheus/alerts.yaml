# For a scrape job named boneage. Every process reports the whole node, so `max without (instance)` gives one alert.
groups:
  - name: boneage
    rules:
      - alert: BoneAgeUnreachable
        expr: up{job="boneage"} == 0 or absent(up{job="boneage"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The node gives no metrics. Check that it runs.

      - alert: BoneAgeLedgerDown
        expr: min without (instance) (boneage_ledger_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The ledger does not answer, so images are being turned away.

      - alert: BoneAgeUnhealthy
        expr: min without (instance) (boneage_healthy) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Images cannot be taken, or cannot be reported. For the cause, see `boneage status`.

      - alert: BoneAgeImageWaiting
        expr: max without (instance) (boneage_oldest_waiting_job_seconds{queue="live"}) > 600
        labels: {severity: warning}
        annotations:
          summary: An image has waited for over ten minutes. See `boneage status`.

      - alert: BoneAgeReportsUndelivered
        expr: max without (instance) (boneage_oldest_undelivered_seconds) > 900
        labels: {severity: critical}
        annotations:
          summary: Reports for {{ $labels.destination }} have waited for over 15 minutes. See `boneage status`.

      - alert: BoneAgeDiskLow
        expr: min without (instance) (boneage_spool_free_bytes) < 5e9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Under 5 GB is free. Add space, or lower retention.keep_days.

      - alert: BoneAgeCertificateExpiring
        expr: min without (instance) (boneage_certificate_expiry_timestamp_seconds) - time() < 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.setting }} expires within 30 days. Renew it, and restart the node."

      - alert: BoneAgeClockStepped
        expr: max without (instance) (abs(boneage_clock_step_seconds)) > 0
        labels: {severity: warning}
        annotations:
          summary: The clock has stepped, or the node was stopped for over a day. Check the time.

      - alert: BoneAgeBrokerDown
        expr: min without (instance) (boneage_broker_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The broker is unreachable, so reports come a little later. Check that Redis runs.

      - alert: BoneAgeNotice
        expr: max without (instance) (boneage_notices) > 0
        labels: {severity: critical}
        annotations:
          summary: A notice awaits an administrator. A report may be filed under the wrong child.

      - alert: BoneAgeScannerFlagged
        expr: max without (instance) (boneage_scanner_flag{flag!="new"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.scanner }} is flagged: {{ $labels.flag }}. See `boneage scanners`."

      - alert: BoneAgeNewScanner
        expr: max without (instance) (boneage_scanner_flag{flag="new"}) == 1
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.scanner }} is new. Check its first results."
