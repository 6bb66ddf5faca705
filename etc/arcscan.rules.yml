# Prometheus alert rules for arcscan. Name this file under `rule_files:`.
groups:
  - name: arcscan
    rules:
      - alert: ArcscanBatchSystemDown
        expr: arcscan_backend_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The batch system of {{ $labels.instance }} does not answer"
          description: No job is finished until it does. `arcscan doctor` names the cause.

      - alert: ArcscanNotScanning
        expr: time() - arcscan_last_pass_timestamp_seconds > 2 * arcscan_pass_interval_seconds + 300
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The scanner of {{ $labels.instance }} has stopped making passes"
          description: Jobs that end stay INLRMS. Run `arcscan doctor`.

      - alert: ArcscanMetricsMissing
        expr: max by (instance) (max_over_time(arcscan_info[1d])) unless on (instance) arcscan_info
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} no longer gives the scanner's metrics"
          description: >-
            The scanner has stopped, or an update of ARC has put the stock one back.
            Run `arcscan doctor`.

      - alert: ArcscanStockScannerIsBack
        expr: arcscan_installed{state="reverted"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An update of ARC has put the stock scanner back on {{ $labels.instance }}"
          description: Run `arcscan install`.

      - alert: ArcscanArexNotListening
        expr: arcscan_arex_listening == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A-REX on {{ $labels.instance }} is not taking results"
          description: They are kept until it runs again.

      - alert: ArcscanResultsLate
        expr: histogram_quantile(0.5, rate(arcscan_result_delay_seconds_bucket[30m])) > 300
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Most results on {{ $labels.instance }} come over 5 minutes after the job's end"
          description: Accounting records are probably missing. `arcscan status` lists who waits.

      - alert: ArcscanJobsHeld
        expr: arcscan_jobs{state="held"} > 0
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has had held jobs for 2 hours"
          description: "`arcscan status` groups them by reason."

      # It needs a line such as `nodes = 5m nodes` in [schedule].
      - alert: ArcscanNodeSwallowsJobs
        expr: arcscan_node_swallows_jobs == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }} fails most of the jobs that it gets"
          description: "`arcscan nodes` shows how."

      - alert: ArcscanScheduledCommandFails
        expr: arcscan_scheduled_exit_status > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The scheduled command {{ $labels.schedule }} fails on {{ $labels.instance }}"
          description: The scanner's log has the cause.
