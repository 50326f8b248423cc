# SPDX-License-Identifier: LGPL-2.1-or-later
cmocka = dependency('cmocka', required: false)

simulator = static_library('simulator', 'sim/datfile.c', 'sim/model.c', 'sim/probes.c',
  'sim/sim.c', dependencies: [core, zlib, zstd])
sim = executable('sim', 'sim/main.c', link_with: simulator, dependencies: core)

mutate = executable('mutate', 'mutate/main.c', 'mutate/mutation.c', 'mutate/tracefile.c',
  link_with: simulator, dependencies: [core, jansson])

unpack = executable('unpack-packets', 'command/unpack.c', dependencies: zlib)

# A test that lacks something is skipped, and says what.
skip = ['-c', 'echo "skipped: install $0"; exit 77']
sh = find_program('sh')

units = ['simulations', 'advice', 'align', 'analysis', 'causes', 'clock', 'facts', 'files', 'findings', 'import', 'layouts', 'library', 'probe',
  'ptp', 'recorder', 'requests', 'solver', 'timebase', 'timelines', 'top', 'unix', 'watch']
if cmocka.found()
  harness = static_library('harness', 'unit/harness.c', 'unit/madehost.c', 'unit/pair.c', 'unit/scene.c', 'unit/script.c',
    dependencies: [offline, cmocka])
  foreach name : units
    test(name, executable('test_' + name, 'unit/test_' + name + '.c',
      name == 'recorder' ? ['../cli/record/choices.c', '../cli/record/options.c', '../plugin/abi.c'] : [],
      include_directories: '../cli',
      link_with: [harness, simulator],
      dependencies: [offline, cmocka, jansson, name == 'library' ? public : []]),
      suite: 'unit', timeout: 900)
  endforeach
else
  message('The unit tests will be skipped: cmocka is missing')
  test('all', sh, args: skip + 'cmocka', suite: 'unit')
endif

missing = babeltrace.found() ? [] : ['libbabeltrace2']
missing += asciidoctor.found() ? [] : ['asciidoctor']
foreach program : ['bash', 'trace-cmd', 'jq', 'gawk', 'strace', 'xmllint', 'script', 'protoc']
  missing += find_program(program, required: false, native: true).found() ? [] : program
endforeach
if missing.length() == 0
  foreach name : ['mutations', 'check', 'compare', 'crashes', 'events', 'explain', 'files', 'incomplete', 'outputs', 'page', 'perfetto', 'sync', 'text', 'usage', 'views']
    test(name, find_program('run'), args: files('command' / name + '.sh'),
      env: {'BUILD': meson.project_build_root()}, depends: [tracesync, plugin, agent_fix, unix_transport, sim, mutate, unpack, manual],
      suite: 'command', timeout: 900)
  endforeach
else
  message('The command tests will be skipped: ' + ', '.join(missing) + ' missing')
  test('all', sh, args: skip + ', '.join(missing), suite: 'command')
endif

executable('example', '../docs/example.c', dependencies: public)
executable('bench-iterate', 'bench/iterate.c', dependencies: [tracecmd, traceevent])
executable('bench-repeat', 'bench/repeat.c', 'mutate/tracefile.c', link_with: simulator, dependencies: core)
executable('bench-facts', 'bench/facts.c', 'unit/madehost.c', link_with: simulator, dependencies: core)
executable('bench-top', 'bench/top.c', 'unit/madehost.c', link_with: simulator, dependencies: offline)
executable('bench-now', 'bench/now.c', dependencies: [public, threads])

if get_option('fuzzer')
  executable('fuzzer', 'fuzz/files.c', 'fuzz/fuzz.c', 'fuzz/session.c', 'fuzz/streams.c', 'fuzz/text.c',
    link_with: simulator, dependencies: offline, link_args: '-fsanitize=fuzzer')
endif

executable('lab-work', 'lab/work.c')
executable('lab-incident', 'lab/incident.c', dependencies: threads)
executable('lab-spike', 'lab/spike.c')
executable('lab-victim', 'lab/victim.c', dependencies: threads)
lttng = dependency('lttng-ust', required: false, include_type: 'system')
if lttng.found()
  executable('lab-app', 'lab/app.c', dependencies: [public, lttng])
endif
