# Prometheus rules for arcscan. Name this file under `rule_files:`.
# The manual's "Operating" says what to do for each alert.
groups:
  - name: arcscan
    rules:
      # 1 for a CE that has given metrics, for as long as it is a target. A file that vanishes under
      # a node-exporter that has no error, and with no reboot, has been uninstalled: that is 0.
      - record: instance:arcscan_expected
        expr: >-
          group by (instance) (arcscan_info)
          or 0 * group by (instance) (
            last_over_time(arcscan_info[5m])
            and on (instance) node_textfile_scrape_error == 0
            unless on (instance) changes(node_boot_time_seconds[10m]) > 0
          )
          or max by (instance) (last_over_time(instance:arcscan_expected[7d]) and on (instance) up)

      - record: instance_vo:arcscan_failures:increase1h
        expr: sum by (instance, vo) (increase(arcscan_vo_results_total{cause!~"success|cancelled"}[1h]))

      # A job whose output could not be staged has also been counted for its result.
      - record: instance_vo:arcscan_failures:ratio1h
        expr: >-
          instance_vo:arcscan_failures:increase1h
          / (sum by (instance, vo) (increase(arcscan_vo_results_total{cause!~"cancelled|output_staging"}[1h])) > 0)

      - alert: ArcscanArexNotListening
        expr: arcscan_arex_listening == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "A-REX on {{ $labels.instance }} has stopped"
          description: No job moves until it runs again. Start it, and look in its log for why it stopped.

      - alert: ArcscanArexHangs
        expr: arcscan_arex_heartbeat_age_seconds > arcscan_arex_patience_seconds and arcscan_arex_listening == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A-REX on {{ $labels.instance }} hangs: its heartbeat is {{ $value | humanizeDuration }} old"
          description: No job moves. Look in A-REX's log, and restart it.

      - alert: ArcscanResultsNotTaken
        expr: >-
          arcscan_oldest_untaken_result_age_seconds > arcscan_arex_patience_seconds
          and arcscan_arex_listening == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "A-REX on {{ $labels.instance }} has left a result for {{ $value | humanizeDuration }}"
          description: Jobs that have ended stay INLRMS. `arcscan status` lists them.

      # A scanner that has stopped with A-REX is ArcscanArexNotListening.
      - alert: ArcscanNotScanning
        expr: >-
          time() - (arcscan_last_pass_timestamp_seconds or arcscan_start_timestamp_seconds)
          > 2 * arcscan_pass_interval_seconds + 300
          unless arcscan_arex_listening == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The scanner of {{ $labels.instance }} has stopped making passes"
          description: Jobs that end stay INLRMS. Run `arcscan doctor`.

      - alert: ArcscanMetricsMissing
        expr: instance:arcscan_expected == 1 unless on (instance) arcscan_info
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} no longer gives the scanner's metrics"
          description: >-
            The scanner has stopped, perhaps with A-REX or the whole host, or an update of ARC has
            put the stock one back. Run `arcscan doctor`.

      - alert: ArcscanStockScannerIsBack
        expr: arcscan_installed{state="reverted"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An update of ARC has put the stock scanner back on {{ $labels.instance }}"
          description: Run `arcscan install`.

      - alert: ArcscanBatchSystemDown
        expr: arcscan_backend_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The batch system of {{ $labels.instance }} does not answer"
          description: No job is finished until it does. `arcscan doctor` names the cause.

      - alert: ArcscanRecordsDown
        expr: arcscan_records_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The batch system's records on {{ $labels.instance }} cannot be reached"
          description: Jobs that end may wait for them. `arcscan doctor` names the cause.

      - alert: ArcscanJobsBlocked
        expr: arcscan_blockage_jobs > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} jobs on {{ $labels.instance }} cannot be finished: {{ $labels.place }}: {{ $labels.reason }}"
          description: Repair that place. `arcscan status` lists the jobs.

      # The usual share is the week's, without the last hours, so that a fault cannot soon become usual.
      # The second half is for a VO with few jobs.
      - alert: ArcscanJobsFailing
        expr: >-
          (
            instance_vo:arcscan_failures:ratio1h > 0.9
            or instance_vo:arcscan_failures:ratio1h
              > 0.3 + avg_over_time(instance_vo:arcscan_failures:ratio1h[7d] offset 6h)
          ) and instance_vo:arcscan_failures:increase1h >= 20
          or group by (instance, vo) (
            sum by (instance, vo) (increase(arcscan_vo_results_total{cause!~"success|cancelled"}[6h])) >= 10
            unless on (instance, vo) increase(arcscan_vo_results_total{cause="success"}[6h]) > 0
          )
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the jobs of VO {{ $labels.vo }} fail on {{ $labels.instance }}"
          description: "`arcscan results --failed --since 6h` says why, and `arcscan nodes` where."

      - alert: ArcscanNodeSwallowsJobs
        expr: max by (instance, host) (arcscan_node_swallows_jobs) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }} fails most of the jobs that it gets"
          description: "`arcscan nodes` shows how."

      # Growth is from the earlier maximum, since the count dips while A-REX restarts.
      - alert: ArcscanJobsHeld
        expr: >-
          (arcscan_jobs{state="held"} >= 10) > ignoring (state) 0.1 * sum without (state) (arcscan_jobs)
          or ignoring (state) arcscan_jobs{state="held"} >= 50 + max_over_time(arcscan_jobs{state="held"}[1h] offset 1h)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value }} held jobs, a large or a growing share"
          description: "`arcscan status` groups them by reason."

      - alert: ArcscanResultsLate
        expr: histogram_quantile(0.5, rate(arcscan_result_delay_seconds_bucket[15m])) > 300
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Most results on {{ $labels.instance }} come over 5 minutes after the job's end"
          description: The batch system's records are probably missing. `arcscan status` lists who waits.

      - alert: ArcscanConfigurationRefused
        expr: arcscan_configuration_ok == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The scanner of {{ $labels.instance }} has refused its configuration, or a line of it"
          description: "`arcscan doctor` names the line. Correct it before the scanner next starts."

      - alert: ArcscanExportFails
        expr: arcscan_export_ok == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.setting }} does not work on {{ $labels.instance }}"
          description: The port is taken, or the file cannot be written. `arcscan doctor` says which.

      - alert: ArcscanScheduledCommandFails
        expr: arcscan_scheduled_exit_status > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The scheduled command {{ $labels.schedule }} fails on {{ $labels.instance }}"
          description: The scanner's log has the cause.
