# Sources of recorder/, one a line.
libwarpback_a_SOURCES += recorder/snapshot.c
libwarpback_a_SOURCES += recorder/snapshot_debug.c
libwarpback_a_SOURCES += recorder/snapshot_file.c
libwarpback_a_SOURCES += recorder/snapshot_pages.c
libwarpback_a_SOURCES += recorder/snapshot_space.c
libwarpback_a_SOURCES += recorder/attach.c
libwarpback_a_SOURCES += recorder/blob.S
libwarpback_a_SOURCES += recorder/chaos.c
libwarpback_a_SOURCES += recorder/clerk.c
libwarpback_a_SOURCES += recorder/code.c
libwarpback_a_SOURCES += recorder/confinement.c
libwarpback_a_SOURCES += recorder/detach.c
libwarpback_a_SOURCES += recorder/drain.c
libwarpback_a_SOURCES += recorder/inject.c
libwarpback_a_SOURCES += recorder/launch.c
libwarpback_a_SOURCES += recorder/mappings.c
libwarpback_a_SOURCES += recorder/park.c
libwarpback_a_SOURCES += recorder/proc.c
libwarpback_a_SOURCES += recorder/revive.c
libwarpback_a_SOURCES += recorder/ring.c
libwarpback_a_SOURCES += recorder/seize.c
libwarpback_a_SOURCES += recorder/signals.c
libwarpback_a_SOURCES += recorder/space.c
libwarpback_a_SOURCES += recorder/supervisor.c
libwarpback_a_SOURCES += recorder/tasks.c
libwarpback_a_SOURCES += recorder/timeout.c
libwarpback_a_SOURCES += recorder/watch.c

# The runtime runs inside the recorded program, so it takes none of the user's CFLAGS.
runtime_sources = $(addprefix $(srcdir)/recorder/runtime/,atomic.c chaos.c dispatch.c effects.c \
	emulate.c entry.S gate.c log.c memory.c steering.c syscall.c)
runtime_script = $(srcdir)/recorder/runtime/runtime.ld
runtime_flags = -std=gnu11 -O2 -g -ffreestanding -fPIE -fvisibility=hidden -mgeneral-regs-only \
	-mno-red-zone -fno-stack-protector -fcf-protection=none -fno-asynchronous-unwind-tables \
	-fno-strict-aliasing -U_FORTIFY_SOURCE -DNDEBUG -nostdlib -static -Wa,--noexecstack \
	-Wl,--build-id=none,-e0,-T,$(runtime_script)
EXTRA_DIST += $(call sources_matching,recorder/runtime/*.c recorder/runtime/*.S recorder/runtime/*.ld)
CLEANFILES += recorder/runtime/runtime.elf recorder/runtime/runtime.bin

recorder/runtime/runtime.elf: $(runtime_sources) $(runtime_script) $(wildcard $(addprefix $(srcdir)/, \
		recorder/runtime/*.h recorder/runtime/*.def trace/*.h x86/context.h x86/xstate.h))
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(CC) -I$(top_srcdir) $(WARN_CFLAGS) $(runtime_flags) -o $@ $(runtime_sources)
recorder/runtime/runtime.bin: recorder/runtime/runtime.elf
	$(AM_V_GEN)objcopy -O binary -j .text recorder/runtime/runtime.elf $@
recorder/blob.$(OBJEXT): recorder/runtime/runtime.bin
