# libFuzzer targets, for a tree that scripts/sanitize has configured.
fuzzers = tests/fuzz/commands tests/fuzz/expressions tests/fuzz/packets tests/fuzz/records \
	tests/fuzz/shell tests/fuzz/suppressions
EXTRA_PROGRAMS += $(fuzzers)
CLEANFILES += $(fuzzers)
EXTRA_DIST += $(call sources_matching,tests/fuzz/*.txt tests/fuzz/*.sh tests/traces/*)
fuzzers: $(fuzzers)
.PHONY: fuzzers

forgery_flags = -fsanitize=fuzzer -Wl,--wrap=scan_file,--wrap=blob_hash
session_flags = -fsanitize=fuzzer
tests_fuzz_commands_SOURCES = tests/fuzz/commands.c tests/fuzz/forgery.c
tests_fuzz_commands_LDFLAGS = $(forgery_flags)
tests_fuzz_expressions_SOURCES = tests/fuzz/expressions.c tests/fuzz/session.c
tests_fuzz_expressions_LDFLAGS = $(session_flags)
tests_fuzz_packets_SOURCES = tests/fuzz/packets.c tests/fuzz/session.c
tests_fuzz_packets_LDFLAGS = $(session_flags)
tests_fuzz_records_SOURCES = tests/fuzz/records.c tests/fuzz/forgery.c
tests_fuzz_records_LDFLAGS = $(forgery_flags)
tests_fuzz_shell_SOURCES = tests/fuzz/shell.c tests/fuzz/session.c
tests_fuzz_shell_LDFLAGS = $(session_flags)
tests_fuzz_suppressions_LDFLAGS = -fsanitize=fuzzer
