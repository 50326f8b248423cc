# SPDX-License-Identifier: LGPL-2.1-or-later
project('tracesync', 'c',
  version: '0.1.0',
  license: 'LGPL-2.1-or-later',
  meson_version: '>= 1.0',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-Wshadow', '-Wmissing-prototypes', '-Wvla',
  '-fvisibility=hidden', '-ffunction-sections', language: 'c')
add_project_link_arguments('-Wl,--gc-sections', language: 'c')

# Their headers do not compile cleanly with our warnings.
traceevent = dependency('libtraceevent', version: '>= 1.7', include_type: 'system')
tracefs = dependency('libtracefs', version: '>= 1.6', include_type: 'system')
tracecmd = dependency('libtracecmd', version: '>= 1.3', include_type: 'system')
zlib = dependency('zlib')
zstd = dependency('libzstd')
jansson = dependency('jansson', version: '>= 2.13')
curses = dependency('ncursesw')
urcu = dependency('liburcu-bp')
babeltrace = dependency('babeltrace2', required: get_option('lttng'))
threads = dependency('threads')
math = cc.find_library('m')

plugin_directory = get_option('libdir') / 'tracesync'
config = configuration_data()
config.set_quoted('TRACESYNC_VERSION', meson.project_version())
config.set_quoted('PLUGIN_DIRECTORY_FROM_BINDIR', run_command('realpath', '-ms', '--relative-to',
  get_option('prefix') / get_option('bindir'), get_option('prefix') / plugin_directory,
  check: true).stdout().strip())
configure_file(output: 'config.h', configuration: config)

subdir('lib')

plugin = shared_module('tracesync-plugin',
  'plugin/abi.c', 'plugin/command.c', 'plugin/guard.c', 'plugin/plugin.c', 'plugin/preload.c',
  name_prefix: '',
  dependencies: live,
  link_args: '-Wl,--no-undefined',
  install: true,
  install_dir: plugin_directory,
)

unix_transport = shared_module('tracesync-unix', 'plugin/preload.c', 'plugin/unix.c',
  name_prefix: '',
  dependencies: core,
  link_args: '-Wl,--no-undefined',
  install: true,
  install_dir: plugin_directory,
)

# It replaces free(), which a sanitizer does too.
agent_fix = shared_module('tracesync-agent-fix', 'plugin/agentfix.c',
  name_prefix: '',
  dependencies: threads,
  c_args: '-fno-sanitize=all',
  install: true,
  install_dir: plugin_directory,
)

subdir('cli')
tracesync = executable('tracesync', cli_sources,
  include_directories: 'cli',
  dependencies: [offline, jansson, curses],
  install: true,
)

# A sanitizer cannot be linked statically. Other distributions package the archives apart, or not at all.
archives = []
foreach name : ['tracefs', 'traceevent', 'c']
  archives += cc.find_library(name, static: true,
    required: get_option('static_agent').disable_auto_if(get_option('b_sanitize') != 'none'))
endforeach
if archives[0].found() and archives[1].found() and archives[2].found()
  executable('tracesync-agent', 'cli/agent/options.c', 'cli/agent/static.c',
    include_directories: includes,
    objects: [live_library.extract_all_objects(recursive: false), core_library.extract_all_objects(recursive: false)],
    dependencies: [archives[0], archives[1], tracefs.partial_dependency(compile_args: true, includes: true), threads],
    link_args: ['-static', '-lm', '-Wl,--wrap=dlopen,--defsym=__wrap_dlopen=open_no_library'],
    install: true,
  )
endif

install_data('cli/tracesync.bash', rename: 'tracesync',
  install_dir: get_option('datadir') / 'bash-completion/completions')
foreach unit : ['tracesync-agent', 'tracesync-metrics', 'tracesync-watch@']
  configure_file(input: 'cli' / unit + '.service.in', output: unit + '.service',
    configuration: {'bindir': get_option('prefix') / get_option('bindir')},
    install_dir: 'lib/systemd/system')
endforeach

install_data('cli/tracesync-alerts.yml', install_dir: get_option('datadir') / 'doc/tracesync')

subdir('docs')

if get_option('tests')
  subdir('utest')
endif
