lib_LTLIBRARIES = libscale.la
libscale_la_SOURCES = scale.c scale.h
libscale_la_LDFLAGS = -no-undefined -export-symbols-regex '^scale$$'

bin_PROGRAMS = program
program_SOURCES = main.c
program_LDADD = libscale.la
