# Sources of gpu/, one a line. Those that need the CUDA Toolkit go under the condition.
libwarpback_a_SOURCES += gpu/choose.c
libwarpback_a_SOURCES += gpu/grouping.c
libwarpback_a_SOURCES += gpu/order_search.c
libwarpback_a_SOURCES += gpu/questions.c
if HAVE_CUDA
libwarpback_a_SOURCES += gpu/batch.c
libwarpback_a_SOURCES += gpu/cache.c
libwarpback_a_SOURCES += gpu/compiler.c
libwarpback_a_SOURCES += gpu/device.c
libwarpback_a_SOURCES += gpu/engine_gpu.c
libwarpback_a_SOURCES += gpu/kernel.cu
libwarpback_a_SOURCES += gpu/lane_text.S
libwarpback_a_SOURCES += gpu/loops.c
libwarpback_a_SOURCES += gpu/loops_source.c
libwarpback_a_SOURCES += gpu/order_kernel.cu
libwarpback_a_SOURCES += gpu/questions_kernel.cu
libwarpback_a_SOURCES += gpu/speculation.c
# A multiplication and an addition must round twice, as they did on the processor.
AM_NVCCFLAGS += --fmad=false
endif

# The speculative lane as one text. gpu/compiler.c stands in for the standard headers.
gpu/loops_lane.i: $(wildcard $(addprefix $(srcdir)/,gpu/loops_*.h replayer/*.h x86/uop*.h trace/regs.h))
	$(AM_V_GEN)$(MKDIR_P) gpu/empty && (cd gpu/empty && touch math.h stdbool.h stddef.h stdint.h string.h) && \
		$(CC) -E -P -nostdinc -undef -D__CUDACC__ -D__CUDACC_RTC__ -Igpu/empty -I$(top_srcdir) \
		-o $@ $(srcdir)/gpu/loops_lane.h
gpu/lane_text.$(OBJEXT): gpu/loops_lane.i
CLEANFILES += gpu/loops_lane.i gpu/empty/*.h
