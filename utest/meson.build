# SPDX-License-Identifier: LGPL-2.1-or-later
if host_machine.cpu_family() == 'x86_64'
  executable('lab-work', 'lab/work.c')
endif
