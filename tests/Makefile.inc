# Shell tests and transparency cases are found without listing. Unit tests take a line at the end.

TESTS = $(check_PROGRAMS) $(FOUND_TESTS)
TEST_EXTENSIONS = .sh .c
AM_TESTS_ENVIRONMENT = export WARPBACK='$(abs_top_builddir)/warpback' TOP='$(abs_top_srcdir)';
LOG_COMPILER = timeout --verbose --kill-after=5 $(TEST_TIMEOUT)
SH_LOG_COMPILER = $(LOG_COMPILER) bash
C_LOG_COMPILER = $(SH_LOG_COMPILER) $(srcdir)/tests/transparency.sh
TEST_TIMEOUT = 300

EXTRA_DIST += $(call sources_matching,tests/*.sh tests/cli/*.sh tests/slow/*.sh tests/programs/* tests/mock/*.c \
	tests/cases/*.md tests/cases/*/*/*.c tests/cases/*/*.c tests/cases/*/*.cc tests/cases/*/*.h)

# Large programs, each skipped unless it is installed.
check-slow:
	$(MAKE) check TEST_TIMEOUT=1200 TESTS='$(call sources_matching,tests/slow/*.sh)'
.PHONY: check-slow

installcheck-local:
	PREFIX='$(prefix)' TOP='$(abs_top_srcdir)' bash $(srcdir)/tests/installed.sh

# --as-needed keeps it out of warpback itself.
if HAVE_CMOCKA
LDADD += -lcmocka
else
check_DATA = need-cmocka
need-cmocka:
	@echo 'The tests need cmocka: install libcmocka-dev and run configure again.' >&2; exit 1
endif

# warpback with a mock device. Its functions come first, so the CUDA runtime's are passed over.
if HAVE_CUDA
mock_programs = tests/mock/warpback tests/mock/speculation
EXTRA_PROGRAMS += $(mock_programs)
check_SCRIPTS = $(mock_programs)
CLEANFILES += $(mock_programs)
tests_mock_warpback_SOURCES = cli/main.c tests/mock/cuda.c
tests_mock_warpback_LDFLAGS = $(AM_LDFLAGS) -Wl,--allow-multiple-definition
tests_mock_speculation_SOURCES = tests/unit/speculation.c tests/mock/cuda.c tests/unit/run_parcel.c
tests_mock_speculation_LDFLAGS = $(tests_mock_warpback_LDFLAGS)
endif

check_PROGRAMS =
check_PROGRAMS += tests/unit/base
check_PROGRAMS += tests/unit/text
check_PROGRAMS += tests/unit/suppressions
check_PROGRAMS += tests/unit/trace
check_PROGRAMS += tests/unit/trace_faults
check_PROGRAMS += tests/unit/bounds
tests_unit_bounds_SOURCES = tests/unit/bounds.c tests/unit/run_parcel.c
check_PROGRAMS += tests/unit/confinement
check_PROGRAMS += tests/unit/schedule
check_PROGRAMS += tests/unit/effects
tests_unit_effects_SOURCES = tests/unit/effects.c recorder/runtime/effects.c
check_PROGRAMS += tests/unit/snapshot
check_PROGRAMS += tests/unit/engine_cpu
tests_unit_engine_cpu_SOURCES = tests/unit/engine_cpu.c tests/unit/run_parcel.c
check_PROGRAMS += tests/unit/engine_gpu
tests_unit_engine_gpu_SOURCES = tests/unit/engine_gpu.c tests/unit/run_parcel.c
check_PROGRAMS += tests/unit/join
check_PROGRAMS += tests/unit/seen
check_PROGRAMS += tests/unit/shadow
check_PROGRAMS += tests/unit/lane_forms
tests_unit_lane_forms_SOURCES = tests/unit/lane_forms.c tests/unit/reference.c tests/unit/run_parcel.c
check_PROGRAMS += tests/unit/jit
check_PROGRAMS += tests/unit/lane
tests_unit_lane_SOURCES = tests/unit/lane.c tests/unit/reference.c
check_PROGRAMS += tests/unit/warps
check_PROGRAMS += tests/unit/pipeline
check_PROGRAMS += tests/unit/debug_order
if HAVE_CUDA
check_PROGRAMS += tests/unit/speculation
tests_unit_speculation_SOURCES = tests/unit/speculation.c tests/unit/run_parcel.c
check_PROGRAMS += tests/mock/debug_order
tests_mock_debug_order_SOURCES = tests/unit/debug_order.c tests/mock/cuda.c
tests_mock_debug_order_LDFLAGS = $(tests_mock_warpback_LDFLAGS)
endif
