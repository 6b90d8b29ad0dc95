project('scale', 'c')

cc = meson.get_compiler('c')
found = configuration_data()
found.set('COMPILER', cc.get_id() + ' ' + cc.version() + ' ' + cc.get_linker_id())
found.set('SIZEOF_LONG', cc.sizeof('long'))
found.set('HAS_STRDUP', cc.has_function('strdup'))
found.set('HAS_IPA_PTA', cc.has_argument('-fipa-pta'))
configure_file(output: 'found.h', configuration: found)

scale = shared_library('scale', 'scale.c')
executable('program', 'main.c', link_with: scale)
