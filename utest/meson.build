# SPDX-License-Identifier: LGPL-2.1-or-later
cmocka = dependency('cmocka')

simulator = static_library('simulator', 'sim/datfile.c', 'sim/model.c', 'sim/sim.c',
  dependencies: [core, zlib, zstd])
executable('sim', 'sim/main.c', link_with: simulator, dependencies: core)

harness = static_library('harness', 'unit/harness.c', 'unit/pair.c',
  dependencies: [offline, cmocka])

foreach name : ['simulations']
  test(name, executable('test_' + name, 'unit/test_' + name + '.c',
    link_with: [harness, simulator], dependencies: [offline, cmocka]), timeout: 600)
endforeach

if host_machine.cpu_family() == 'x86_64'
  executable('lab-work', 'lab/work.c')
endif
