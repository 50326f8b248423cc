# SPDX-License-Identifier: LGPL-2.1-or-later
cli_sources = files(
  'agent.c',
  'arguments.c',
  'check.c',
  'checkplot.c',
  'doctor.c',
  'main.c',
  'output.c',
  'present.c',
  'record/finish.c',
  'record/record.c',
  'record/request.c',
  'record/summary.c',
  'record/watchdog.c',
  'svg.c',
  'sync.c',
  'tracecmd.c',
)
