# SPDX-License-Identifier: LGPL-2.1-or-later
# Example alerts on the metrics of tracesync top.
groups:
  - name: tracesync
    rules:
      - alert: VMLosesTime
        expr: >
          rate(tracesync_vm_lost_seconds_total[5m]) / ignoring (cause) group_left tracesync_vm_vcpus > 0.05
        for: 10m
        annotations:
          summary: '{{ $labels.vm }} loses {{ $value | humanizePercentage }} of its time; the cause is "{{ $labels.cause }}"'
      - alert: VMStalls
        expr: >
          increase(tracesync_vm_traced_stall_seconds_count[10m])
          - ignoring (le) increase(tracesync_vm_traced_stall_seconds_bucket{le="0.1"}[10m]) > 0
        annotations:
          summary: 'A vCPU of {{ $labels.vm }} stalled for over 100 ms'
