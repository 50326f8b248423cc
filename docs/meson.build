# SPDX-License-Identifier: LGPL-2.1-or-later

asciidoctor = find_program('asciidoctor', required: get_option('man'))

pages = ['tracesync.1', 'libtracesync.3']
foreach name : ['agent', 'analyze', 'check', 'clocks', 'compare', 'cut', 'doctor', 'explain', 'export', 'record', 'report',
  'sync', 'timeconv', 'top', 'watch']
  pages += 'tracesync-' + name + '.1'
endforeach

manual = []
foreach page : asciidoctor.found() ? pages : []
  manual += custom_target(page,
    input: 'man' / page + '.adoc',
    output: page,
    depend_files: ['man/filters.adoc', 'man/episodes.adoc', 'man/events.adoc', 'man/inputs.adoc', 'example.c'],
    command: [asciidoctor, '--backend', 'manpage', '--failure-level', 'warn',
      '-a', 'mansource=tracesync ' + meson.project_version(), '-a', 'manmanual=tracesync manual',
      '-o', '@OUTPUT@', '@INPUT@'],
    install: true,
    install_dir: get_option('mandir') / 'man' + page.split('.')[1],
  )
endforeach
